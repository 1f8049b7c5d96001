// Each group's responses, trial by trial.
import { number } from "../format.js";
import { chart } from "./chart.js";

export function conditioning({ groups }) {
  // A stimulus has one colour in every group.
  const stimuli = [...new Set(groups.flatMap(({ responses }) => Object.keys(responses)))];
  const isCompound = (name) => /.[A-Z]/.test(name);
  const figures = groups.map(({ name, design, trial, responses, phases }) =>
    chart({
      title: `Group: ${name}`,
      note: design.phases.map(({ trials, repeats }) => `${trials.join(" ")} × ${repeats}`).join(", then "),
      x: "Trials",
      y: ["Response", { zeroline: true }],
      lines: Object.entries(responses).map(([cues, y]) => ({
        name: cues,
        x: trial,
        y,
        series: stimuli.indexOf(cues),
        dash: isCompound(cues) ? "dash" : "solid",
        more: { showlegend: true },
      })),
      marks: phases.slice(0, -1).map((phase, at) => [phase.trial, `phase ${at + 2}`]),
    }),
  );
  const finals = groups.flatMap(({ name, phases }) =>
    Object.entries(phases.at(-1).responses).map(([cues, value]) => [`${cues} at the end`, value, name]),
  );
  const tiles = finals
    .slice(0, 12)
    .map(([title, value, name]) => [title, number(Math.round(1000 * value) / 1000 || 0), name]);
  return { tiles, figures };
}

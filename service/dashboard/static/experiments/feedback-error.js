// An inverse model taking over from its feedback controller, with a load and its after-effect.
import { scaleFor } from "../figures/marks.js";
import { number } from "../format.js";
import { chart } from "./chart.js";

const STAGES = {
  learning: ["Learning", "The servo alone", "Learned"],
  load: ["With the load", "Load just added", "Adapted"],
  washout: ["After the load", "After-effect", "Washed out"],
};

export function feedbackError({ time, desired, practice, phases, improvement }) {
  const marks = phases.slice(1).map(({ name, start }) => [start, name]);
  const [first] = phases;
  const x = "Seconds in the movement";
  const note = desired.length > 1 ? "The second joint is dashed." : "";
  const joints = (name, traces, series) =>
    traces.map((y, at) => ({
      name,
      x: time,
      y,
      series,
      dash: at ? "dash" : "solid",
      more: { legendgroup: name, showlegend: !at },
    }));
  const missed = ({ angle }) => angle.map((joint, j) => joint.map((value, at) => value - desired[j][at]));

  function stage({ name, before, after }) {
    const [title, early, late] = STAGES[name];
    const lines = [...joints(early, missed(before), 1), ...joints(late, missed(after), 0)];
    return chart({ title, note: `Actual minus desired angle. ${note}`, x, y: "Error (rad)", lines });
  }

  const truth = (at, term) => phases.findLast(({ start }) => start < practice.time[at]).true_weights[term];
  const weights = Object.entries(practice.weights).map(([name, values], series) => ({
    name,
    x: practice.time,
    y: values.map((value, at) => value / truth(at, name)),
    series,
  }));
  const figures = [
    chart({
      title: "Tracking error",
      note: "Root mean square over each cycle of practice.",
      x: "Seconds",
      y: ["Error (rad)", scaleFor(practice.error)],
      lines: [{ name: "Error", x: practice.time, y: practice.error, series: 0 }],
      marks,
    }),
    chart({
      title: "Who supplies the torque",
      note: `The model takes over from the servo. ${note}`,
      x,
      y: "Torque (N·m)",
      lines: [
        ...joints("Servo before", first.before.feedback, 1),
        ...joints("Model after", first.after.feedforward, 0),
        ...joints("Servo after", first.after.feedback, 2),
      ],
    }),
    ...phases.map(stage),
    weights.length > 0 &&
      chart({
        title: "Physical parameters",
        note: "Each weight over the arm's true value, which the load changes.",
        x: "Seconds",
        y: "Learned / true",
        lines: weights,
        marks,
      }),
  ];
  const tiles = [
    ["Error cut by", `${number(improvement)}×`, "against the servo alone"],
    ...phases.map(({ name, before, after }) => [
      STAGES[name][2],
      `${number(after.error)} rad`,
      `from ${number(before.error)}`,
    ]),
  ];
  return { tiles, figures: figures.filter(Boolean) };
}

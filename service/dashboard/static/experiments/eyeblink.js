// The blink's growth and extinction, and the time courses behind it.
import { counting } from "../figures/marks.js";
import { number, words } from "../format.js";
import { chart } from "./chart.js";

const COURSES = [
  ["eyelid", "Eyelid", "0 is open and 1 is shut.", "Closure"],
  ["purkinje", "Purkinje cell", "It learns to pause before the puff. 1 is its resting rate.", "Rate"],
  ["nucleus", "Output nucleus", "The pause releases it, and it drives the blink.", "Rate"],
  ["climbing_fiber", "Climbing fibre", "The teaching signal, above or below its resting rate.", "Rate"],
];

const milliseconds = (value) => (value == null ? "–" : `${number(value)} ms`);

export function eyeblink({ time, interval, phases }) {
  const [acquisition] = phases;
  const trials = [
    ...phases.map(({ name, probe }, at) => [`Tone after ${name}`, probe, at]),
    ["First pairing", acquisition.first_trial, null, "dot"],
    ["Last pairing", acquisition.last_trial, 2, "dash"],
  ];
  const course = ([key, title, note, y]) =>
    chart({
      title,
      note,
      x: ["Milliseconds since the tone", { range: [time[0], Math.min(time.at(-1), 2 * interval + 300)] }],
      y,
      lines: trials.map(([name, trial, series, dash]) => ({ name, x: time, y: trial[key], series, dash })),
      marks: [[interval, "puff"]],
    });
  const learning = chart({
    title: "The learned blink",
    note: "Its peak on each trial.",
    x: "Trial",
    y: ["Amplitude", { rangemode: "tozero" }],
    lines: phases.map(({ name, blocked, amplitudes }, at) => ({
      name: words(name) + (blocked ? ", blocked" : ""),
      x: counting(amplitudes, 1 + at * acquisition.amplitudes.length),
      y: amplitudes,
      series: at,
    })),
  });
  return {
    tiles: [
      ["Blink starts", milliseconds(acquisition.onset_time), "after acquisition"],
      ["Blink peaks", milliseconds(acquisition.peak_time), `the puff is at ${milliseconds(interval)}`],
      ...phases.map(({ name, amplitude }) => ["Amplitude", amplitude.toFixed(2), `after ${name}`]),
    ],
    figures: [...COURSES.map(course), learning],
  };
}

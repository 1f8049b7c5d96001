// How far ahead a forward model of the arm can see.
import { scaleFor } from "../figures/marks.js";
import { number } from "../format.js";
import { chart } from "./chart.js";

export function internalModel({ time, error, rollout, learning }) {
  const x = "Seconds ahead";
  const models = (source) => [
    { name: "Forward model", x: time, y: source.model, series: 0 },
    { name: "Linear model", x: time, y: source.linear, series: 1 },
  ];
  const last = (title, errors) => [title, `${number(errors.at(-1))} rad`, `error ${number(time.at(-1))} s ahead`];
  return {
    tiles: [
      last("Forward model", error.model),
      last("Linear model", error.linear),
      last("Assuming no change", error.no_change),
    ],
    figures: [
      chart({
        title: "One movement, predicted",
        note: "The models get the starting state and the torques, and nothing more.",
        x,
        y: "Angle (rad)",
        lines: [{ name: "Actual", x: time, y: rollout.actual, more: { mode: "markers" } }, ...models(rollout)],
      }),
      chart({
        title: "Prediction error",
        note: "Root mean square, over new movements.",
        x,
        y: ["Error (rad)", scaleFor([error.model, error.linear, error.no_change].flat().filter(Boolean))],
        lines: [...models(error), { name: "No change", x: time, y: error.no_change, dash: "dash" }],
      }),
      chart({
        title: "Torque",
        note: "What drove that movement.",
        x,
        y: "Torque (N·m)",
        lines: [{ name: "Torque", x: time, y: rollout.torque, series: 2 }],
      }),
      chart({
        title: "Loss while learning",
        note: "The median one-step loss, each before its update.",
        x: "Steps",
        y: ["Loss", scaleFor(learning.loss)],
        lines: [{ name: "Loss", x: learning.n, y: learning.loss, series: 0 }],
      }),
    ],
  };
}

// The loss, by row of `learn` and by iteration of `fit`.
import { counted } from "../format.js";
import { axis, counting, faded, line, scaleFor, upright } from "./marks.js";

const WINDOW = 10;

/** The mean of each point and those just before it. */
function smoothed(values) {
  return values.map((_, at) => {
    const window = values.slice(Math.max(0, at + 1 - WINDOW), at + 1);
    return window.reduce((a, b) => a + b) / window.length;
  });
}

export function learningLoss({ trace: { learn, drift }, summary }) {
  if (!learn.n.length) return null;
  const { count } = summary.drift;
  const marks = (c) => drift.map((row, at) => ({ ...upright(row, c.bad), name: "Drift", showlegend: at === 0 }));
  return {
    title: "Loss while learning",
    note: `Each row is scored before it is learned. ${count ? `${counted(count, "drift")} seen.` : "No drift seen."}`,
    draw: (c) => ({
      data: [
        line("Mean loss", learn.n, learn.loss, faded(c.series(0), 0.4), { width: 1 }),
        line("Smoothed", learn.n, smoothed(learn.loss), c.series(0)),
      ],
      layout: {
        xaxis: axis("Rows"),
        yaxis: axis("Loss", scaleFor(learn.loss)),
        shapes: marks(c),
      },
    }),
  };
}

export function fittingLoss({ trace: { fit } }) {
  if (fit.length < 2) return null;
  return {
    title: "Loss while fitting",
    note: "The objective at each iteration of the last fit.",
    draw: (c) => ({
      data: [line("Objective", counting(fit), fit, c.series(0), {}, fit.length < 40 && { mode: "lines+markers" })],
      layout: { xaxis: axis("Iteration", fit.length < 8 && { dtick: 1 }), yaxis: axis("Objective", scaleFor(fit)) },
    }),
  };
}

// A classifier on one input as curves, and on two as regions, with an SVM's margins and support vectors.
import { counted } from "../format.js";
import { MAX_SERIES, axis, columns, contour, dots, faded, line, outputName, surface } from "./marks.js";
import { shortNames } from "./names.js";
import { plane } from "./regression.js";

// With an odd number, classes whose colours are 8 apart, and so alike, differ in shape.
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "x", "star", "hourglass"];
const MAX_SUPPORT = 2000;
// The solver leaves the rows on the margin this near to it.
const ON_MARGIN = 1.001;

/** A kernel model lists its support vectors. A linear one's are the rows on or inside the margin. */
function supportVectors({ summary: { classes }, sample, scored, weights }) {
  if (Array.isArray(weights.support_vectors)) return weights.support_vectors.slice(0, MAX_SUPPORT);
  if (!scored) return [];
  return sample.X.filter((_, at) => {
    const scores = [scored.scores[at]].flat();
    const sign = (k) => (sample.y[at] === classes[scores.length > 1 ? k : 1] ? 1 : -1);
    return scores.some((score, k) => sign(k) * score <= ON_MARGIN);
  });
}

/** The sample by class, and rings on the support vectors. `place` gives a row's point in the plot. */
function rows(view, c, place) {
  const { summary, sample } = view;
  const names = shortNames(summary.classes.slice(0, MAX_SERIES), c.narrow ? 16 : 32);
  const traces = summary.classes.slice(0, MAX_SERIES).map((label, k) => {
    const points = sample.X.filter((_, at) => sample.y[at] === label).map((row) => place(row, k));
    const style = { symbol: SYMBOLS[k % SYMBOLS.length], opacity: 0.9, line: { color: c.card, width: 0.5 } };
    return points.length > 0 && dots(names[k], ...columns(points), c.series(k), style);
  });
  const support = supportVectors(view).map((row) => place(row));
  const ring = { symbol: "circle-open", size: 11, opacity: 0.55, line: { width: 1 } };
  return [...traces, support.length > 0 && dots("Support vectors", ...columns(support), c.text, ring)].filter(Boolean);
}

const leftOut = ({ classes }) =>
  classes.length > MAX_SERIES ? ` Only the first ${MAX_SERIES} of ${classes.length} classes are drawn.` : "";

/** The legend may take a short line for each class, above a plot of the usual height. */
const rowsFor = ({ classes }) => 10 + 0.8 * Math.min(classes.length, MAX_SERIES);

const hasMargins = ({ spec, classes }) => spec.algorithm === "svm" && classes.length === 2;

function regions(view) {
  const { summary, sample, grid } = view;
  const scores = grid.scores.map((score) => (Array.isArray(score) ? score : [0, score]));
  // A class holds the ground where it leads all others.
  const leads = summary.classes.slice(0, MAX_SERIES).map((_, k) =>
    surface(
      grid.axes,
      scores.map((row) => row[k] - Math.max(...row.filter((_, other) => other !== k))),
    ),
  );
  const region = (lead, colour, edge) => ({
    ...contour(lead, 0, { color: edge, width: 1.5 }),
    contours: { type: "constraint", operation: "<", value: 0 },
    fillcolor: faded(colour, 0.14),
  });
  const margin = (c, level) =>
    contour(
      leads[1],
      level,
      { color: c.text, width: 1, dash: "dash" },
      { name: "Margin", legendgroup: "margin", showlegend: level > 0 },
    );
  return {
    title: "Decision boundary",
    note: `Over a sample of ${counted(sample.X.length, "row")}.${leftOut(summary)}`,
    rows: rowsFor(summary),
    draw: (c) => ({
      data: [
        ...leads.flatMap((lead, k) =>
          lead.z.flat().some((value) => value > 0) ? [region(lead, c.series(k), c.text)] : [],
        ),
        ...rows(view, c, (row) => row),
        ...(hasMargins(summary) ? [margin(c, -1), margin(c, 1)] : []),
      ],
      layout: { ...plane(sample, grid), legend: { traceorder: "normal" } },
    }),
  };
}

function curves(view) {
  const { summary, sample, grid } = view;
  const [x] = grid.axes;
  const series = columns(grid.probabilities ?? grid.scores);
  const level = (c, y, dash) => ({
    type: "line",
    xref: "paper",
    x0: 0,
    x1: 1,
    y0: y,
    y1: y,
    line: { color: c.edge, width: 1, dash },
  });
  // The rows lie in a strip below the curves, on a line for each class.
  const strip = (c) =>
    rows(view, c, ([value], k = Math.min(summary.classes.length, MAX_SERIES)) => [value, k]).map((trace) => ({
      ...trace,
      yaxis: "y2",
    }));
  return {
    title: "Decision boundary",
    note: `Below the curves is a sample of ${counted(sample.X.length, "row")}.${leftOut(summary)}`,
    rows: rowsFor(summary),
    draw: (c) => ({
      data: [
        ...series.map((y, k) =>
          line(
            outputName(summary, k, series.length),
            x,
            y,
            series.length > 1 ? c.series(k) : c.text,
            {},
            { showlegend: false },
          ),
        ),
        ...strip(c),
      ],
      layout: {
        xaxis: axis(sample.features[0], { anchor: "y2" }),
        yaxis: axis(grid.probabilities ? "Probability" : "Score", { domain: [0.24, 1], zeroline: true }),
        yaxis2: { domain: [0, 0.2], visible: false },
        shapes: hasMargins(summary) ? [level(c, -1, "dash"), level(c, 1, "dash")] : [],
      },
    }),
  };
}

export function boundary(view) {
  if (!view.grid || !(view.summary.classes?.length > 1)) return null;
  return view.grid.axes.length === 1 ? curves(view) : regions(view);
}

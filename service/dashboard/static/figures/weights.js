// Weights with their uncertainty, or what a model has in their place.
import { counted, number } from "../format.js";
import { MAX_SERIES, axis, columns, dots, namedAxis, outputName, text } from "./marks.js";

const MAX_NAMES = 16;
// More dots than this in one row cannot be told apart.
const MAX_DOTTED = 4;
// The ratio of two weights past which the smaller is lost beside the larger.
const SPAN = 20;
const Z95 = 1.96;

/** A dot and a bar for each of `series` in each name's row. A series is {name, values, reach, labels}. */
const forest = (names, series, title) => (c) => ({
  data: series.map(({ name, values, reach, labels }, k) => {
    const places = names.map((_, at) => at + (0.6 * (k - (series.length - 1) / 2)) / series.length);
    const more = {
      error_x: reach && { array: reach, color: c.series(k), thickness: 1.5, width: 0 },
      text: names.map((term, at) => `${text(term, 80)}<br>${labels[at]}`),
      hovertemplate: "%{text}<extra></extra>",
    };
    return dots(name, values, places, c.series(k), { size: series.length > 2 ? 6 : 8, opacity: 1 }, more);
  }),
  layout: {
    xaxis: axis(title, { zeroline: true, rangemode: "tozero" }),
    yaxis: namedAxis(names, c, { range: [names.length - 0.5, -0.5] }),
    showlegend: series.length > 1,
  },
});

/** A cell for each of `series` in each name's row, shaded against the largest in that row. */
const shades = (names, series) => (c) => {
  const peaks = names.map((_, at) => Math.max(...series.map(({ values }) => Math.abs(values[at]))) || 1);
  const cells = (write) => names.map((_, at) => series.map((each) => write(each, at)));
  const heatmap = {
    type: "heatmap",
    z: cells(({ values }, at) => values[at] / peaks[at]),
    zmin: -1,
    zmax: 1,
    colorscale: [c.series(1), c.line, c.series(0)].map((colour, at) => [at / 2, colour]),
    showscale: false,
    xgap: 2,
    ygap: 2,
    text: cells(({ name, labels }, at) => `${text(names[at], 80)}, ${text(name)}<br>${labels[at]}`),
    hovertemplate: "%{text}<extra></extra>",
  };
  const xaxis = namedAxis(
    series.map(({ name }) => name),
    c,
  );
  return { data: [heatmap], layout: { xaxis, yaxis: namedAxis(names, c, { autorange: "reversed" }) } };
};

/** `notes` are said of either form, and `bars` of the dots alone. `outputs` counts the series, drawn or not. */
function byName({ title, names, series, outputs, unit, notes, bars }) {
  const dotted = series.length <= MAX_DOTTED;
  const all = [
    dotted ? bars : "Blue is high and orange low, each row on its own scale.",
    ...notes,
    outputs > series.length && `Only the first ${series.length} of ${outputs} classes or outputs are drawn.`,
  ];
  const rows = dotted ? names.length * Math.max(1, series.length / 2) : names.length + 2;
  const draw = dotted ? forest(names, series, unit) : shades(names, series);
  return { title, note: all.filter(Boolean).join(" "), rows, draw };
}

const labelled = (values, reach) => values.map((value, at) => number(value) + (reach ? ` ± ${number(reach[at])}` : ""));

function linear({ summary, weights: { bias, weights, std_errors: errors }, deviations }) {
  const names = Object.keys(weights);
  if (!names.length) return null;
  const values = columns(names.map((name) => weights[name]));
  const spreads = errors && columns(names.map((name) => errors.weights[name]));
  // Columns in unlike units have weights so far apart that the smaller would all be drawn at zero.
  const peaks = names.map((name) => Math.max(...[weights[name]].flat().map(Math.abs))).filter(Boolean);
  const scaled =
    !summary.spec.basis && Object.keys(deviations).length > 0 && Math.max(...peaks) > SPAN * Math.min(...peaks);
  const drawn = (sizes) =>
    sizes?.map((size, at) => size * (scaled && Object.hasOwn(deviations, names[at]) ? deviations[names[at]] : 1));
  const series = values.map((column, k) => {
    const reach = spreads?.[k]?.map((error) => error && Z95 * error);
    return {
      name: outputName(summary, k, values.length),
      values: drawn(column),
      reach: drawn(reach),
      labels: labelled(column, reach),
    };
  });
  const notes = [
    names.length === MAX_NAMES &&
      summary.n_terms > MAX_NAMES &&
      `The ${MAX_NAMES} largest of ${number(summary.n_terms)}.`,
    summary.classes?.length === 2 && `Positive favours ${summary.classes[1]}.`,
    summary.spec.bias && series.length <= MAX_DOTTED && `Bias ${number(bias)}.`,
  ];
  const [outputs, bars] = [[bias].flat().length, errors && "Bars are ±1.96 standard errors."];
  return byName({
    title: "Weights",
    names,
    series,
    outputs,
    unit: scaled ? "Weight × the column's deviation" : "Weight, in the units sent",
    notes,
    bars,
  });
}

/** Columns differ in units, so each is drawn against the mean and deviation of all classes together. */
function classMeans({ summary: { classes }, weights: { terms, priors, means, variances } }) {
  const overall = (value) => priors.reduce((sum, prior, k) => sum + prior * value(k), 0);
  const scales = terms.map((name, at) => {
    const centre = overall((k) => means[k][at]);
    const between = overall((k) => (means[k][at] - centre) ** 2);
    const deviation = Math.sqrt(between + overall((k) => variances[k][at])) || 1;
    return { name, at, centre, deviation, separation: between / deviation ** 2 };
  });
  const shown =
    scales.length > MAX_NAMES ? scales.sort((a, b) => b.separation - a.separation).slice(0, MAX_NAMES) : scales;
  const series = means.slice(0, MAX_SERIES).map((mean, k, all) => ({
    name: outputName({ classes }, k, all.length),
    values: shown.map(({ at, centre, deviation }) => (mean[at] - centre) / deviation),
    reach: shown.map(({ at, deviation }) => Math.sqrt(variances[k][at]) / deviation),
    labels: labelled(
      shown.map(({ at }) => mean[at]),
      shown.map(({ at }) => Math.sqrt(variances[k][at])),
    ),
  }));
  return byName({
    title: "Class means",
    names: shown.map(({ name }) => name),
    series,
    outputs: means.length,
    unit: "Deviations from the overall mean",
    notes: [
      shown.length < terms.length && `The ${MAX_NAMES} of ${number(terms.length)} terms whose classes differ most.`,
    ],
    bars: "Bars are ±1 standard deviation within the class.",
  });
}

function dualCoefficients({ summary, weights: { dual_coefficients: duals } }) {
  const series = columns(duals);
  return {
    title: "Dual coefficients",
    note: `A kernel model has no weights by feature. This one has ${counted(duals.length, "support vector")}.`,
    draw: (c) => ({
      data: series.map((x, k) => ({
        type: "histogram",
        name: text(outputName(summary, k, series.length)),
        x: x.filter(Boolean),
        nbinsx: 30,
        marker: { color: c.series(k) },
        hovertemplate: "%{y} near %{x}<extra></extra>",
      })),
      layout: { xaxis: axis("Coefficient"), yaxis: axis("Support vectors"), bargap: 0.1 },
    }),
  };
}

export function parameters(view) {
  if (view.weights.dual_coefficients) return dualCoefficients(view);
  return view.weights.means ? classMeans(view) : linear(view);
}

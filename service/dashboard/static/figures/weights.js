// Weights with their uncertainty, or what a model has in their place.
import { counted, number } from "../format.js";
import { MAX_DOTTED, MAX_NAMES, byName, labelled } from "./by-name.js";
import { MAX_SERIES, axis, columns, outputName, text } from "./marks.js";

// The ratio of two weights past which the smaller is lost beside the larger.
const SPAN = 20;
const Z95 = 1.96;

function linear({ summary, weights: { bias, weights, std_errors: errors, importance } }) {
  const names = Object.keys(weights);
  if (!names.length) return null;
  const values = columns(names.map((name) => weights[name]));
  const spreads = errors && columns(names.map((name) => errors.weights[name]));
  // Columns in unlike units have weights so far apart that the smaller would all be drawn at zero.
  const peaks = names.map((name) => Math.max(...[weights[name]].flat().map(Math.abs)));
  const scaled = !summary.spec.basis && Math.max(...peaks) > SPAN * Math.min(...peaks.filter(Boolean));
  const deviations = names.map((name, at) => importance[name] / (peaks[at] || 1));
  const drawn = (sizes) => sizes?.map((size, at) => (scaled ? size * deviations[at] : size));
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
      `The ${MAX_NAMES} most important of ${number(summary.n_terms)}.`,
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
  // Each term of a learned basis is a whole score, so its weights say nothing of the columns.
  if ([view.summary.spec.basis].flat()[0]?.type === "auto") return null;
  if (view.weights.dual_coefficients) return dualCoefficients(view);
  return view.weights.means ? classMeans(view) : linear(view);
}

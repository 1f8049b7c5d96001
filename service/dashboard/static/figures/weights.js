// Weights with their uncertainty, or what a model has in their place.
import { counted, number } from "../format.js";
import { MAX_SERIES, axis, columns, dots, namedAxis, outputName, text } from "./marks.js";

const MAX_NAMES = 16;
const Z95 = 1.96;

/** A row for each name, and in it a dot and bar for each of `series`: {name, values, reach}. */
function forest(names, series, title) {
  return (c) => ({
    data: series.map(({ name, values, reach }, k) => {
      const places = names.map((_, at) => at + (0.6 * (k - (series.length - 1) / 2)) / series.length);
      return dots(
        name,
        values,
        places,
        c.series(k),
        { size: series.length > 2 ? 6 : 8, opacity: 1 },
        {
          error_x: reach && { array: reach, color: c.series(k), thickness: 1.5, width: 0 },
          text: names.map(
            (term, at) => `${text(term, 80)}<br>${number(values[at])}${reach ? ` ± ${number(reach[at])}` : ""}`,
          ),
          hovertemplate: "%{text}<extra></extra>",
        },
      );
    }),
    layout: {
      xaxis: axis(title, { zeroline: true, rangemode: "tozero" }),
      yaxis: namedAxis(names, { range: [names.length - 0.5, -0.5] }),
      showlegend: series.length > 1,
    },
  });
}

function linear({ summary, weights: { bias, weights, std_errors: errors } }) {
  const all = Object.keys(weights);
  const names = all.slice(0, MAX_NAMES);
  if (!names.length) return null;
  const values = columns(names.map((name) => weights[name]));
  const spreads = errors && columns(names.map((name) => errors.weights[name]));
  const series = values.map((column, k) => ({
    name: outputName(summary, k, values.length),
    values: column,
    reach: spreads?.[k]?.map((error) => error && Z95 * error),
  }));
  const note = [
    all.length > names.length && `The ${names.length} largest of ${number(summary.n_terms)}.`,
    errors && "Bars are ±1.96 standard errors.",
    summary.classes?.length === 2 && `Positive favours ${summary.classes[1]}.`,
    summary.spec.bias && `Bias ${number([bias].flat().slice(0, MAX_SERIES))}.`,
  ];
  return {
    title: "Weights",
    note: note.filter(Boolean).join(" "),
    draw: forest(names, series, "Weight, in the units sent"),
  };
}

function classMeans({ summary, weights: { terms, means, variances } }) {
  const series = means.slice(0, MAX_SERIES).map((mean, k) => ({
    name: summary.classes[k],
    values: mean.slice(0, MAX_NAMES),
    reach: variances[k].slice(0, MAX_NAMES).map(Math.sqrt),
  }));
  const draw = forest(terms.slice(0, MAX_NAMES), series, "Mean");
  return { title: "Class means", note: "Bars are ±1 standard deviation.", draw };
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

// Basis functions: each as a curve over one input, or as its half-height outline over two.
import { number } from "../format.js";
import { axis, contour, line, surface, text } from "./marks.js";
import { plane } from "./regression.js";

const MAX_NAMED = 8;

export function basisFunctions({ sample, basis }) {
  const terms = Object.entries(basis?.terms ?? {});
  if (!terms.length) return null;
  const some = terms.length < basis.n_terms ? `${terms.length} of the ${number(basis.n_terms)} terms` : "The terms";
  const title = "Basis functions";
  const showlegend = terms.length <= MAX_NAMED;
  if (basis.axes.length === 2) {
    const middle = (values) => (Math.min(...values) + Math.max(...values)) / 2;
    const outline =
      (c) =>
      ([name, values], k) =>
        contour(
          surface(basis.axes, values),
          middle(values),
          { color: c.series(k), width: 1.5 },
          { name: text(name), showlegend },
        );
    const note = `${some}, each outlined at half its height.`;
    return { title, note, draw: (c) => ({ data: terms.map(outline(c)), layout: plane(sample, basis) }) };
  }
  // Powers differ so much in size that the highest would flatten the rest.
  const peaks = terms.map(([, values]) => Math.max(...values.map(Math.abs)) || 1);
  const scaled = Math.max(...peaks) > 2;
  return {
    title,
    note: `${some}${scaled ? ", each divided by its largest value" : " that the weights multiply"}.`,
    draw: (c) => ({
      data: terms.map(([name, values], k) =>
        line(
          name,
          basis.axes[0],
          values.map((value) => value / (scaled ? peaks[k] : 1)),
          c.series(k),
          { width: 1.5 },
        ),
      ),
      layout: { xaxis: axis(sample.features[0]), yaxis: axis("Value"), showlegend },
    }),
  };
}

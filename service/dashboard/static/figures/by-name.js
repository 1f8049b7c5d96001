// Values by name, for each of a model's classes or outputs: as dots where those are few, and as shades where many.
import { number } from "../format.js";
import { axis, diverging, dots, namedAxis, text } from "./marks.js";

export const MAX_NAMES = 16;
// More dots than this in one row cannot be told apart.
export const MAX_DOTTED = 4;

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
    colorscale: diverging(c),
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
export function byName({ title, names, series, outputs, unit, notes, bars }) {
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

export const labelled = (values, reach) =>
  values.map((value, at) => number(value) + (reach ? ` ± ${number(reach[at])}` : ""));

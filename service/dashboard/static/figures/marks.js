// What figures share. Every name goes through `text`, since plotly reads tags, links and %{templates} in strings.

import { shortNames } from "./names.js";

export const text = (value, most = 40) =>
  shortNames([value], most)[0].replaceAll(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);

export const faded = (colour, alpha) => colour.replace("rgb(", "rgba(").replace(")", `, ${alpha})`);

/** A colour scale from orange for low to blue for high. */
export const diverging = (c) => [c.series(1), c.line, c.series(0)].map((colour, at) => [at / 2, colour]);

export const axis = (title, more) => ({ title: { text: text(title, 48) }, ...more });

/** An axis of names at 0, 1, 2…, so that plotly never reads one as a number or a date. */
export const namedAxis = (names, { narrow }, more) => ({
  tickvals: names.map((_, at) => at),
  ticktext: shortNames(names, narrow ? 13 : 26).map((name) => text(name)),
  showgrid: false,
  ...more,
});

export const line = (name, x, y, color, style, more) => ({
  type: "scatter",
  mode: y.length > 1 ? "lines" : "markers",
  name: text(name),
  x,
  y,
  line: { color, width: 2, ...style },
  hovertemplate: `${text(name)}<br>%{x:.6~g}, %{y:.4~g}<extra></extra>`,
  ...more,
});

export const dots = (name, x, y, color, style, more) =>
  line(name, x, y, color, {}, { mode: "markers", marker: { color, size: 6, opacity: 0.8, ...style }, ...more });

/** A line across the whole plot at this x. */
export const upright = (x, color, label) => ({
  type: "line",
  x0: x,
  x1: x,
  yref: "paper",
  y0: 0,
  y1: 1,
  line: { color, width: 1.5, dash: "dot" },
  ...(label && {
    label: { text: text(label), textposition: "end", textangle: 0, xanchor: "center", yanchor: "bottom" },
  }),
});

/** One level of a surface, as a line. */
export const contour = (surface, level, style, more) => ({
  type: "contour",
  ...surface,
  contours: { coloring: "none", start: level, end: level, size: 1 },
  line: style,
  hoverinfo: "skip",
  showlegend: false,
  ...more,
});

/** Values on a two-input grid, whose second input runs fastest, as plotly's x, y and z. */
export const surface = ([x, y], values) => ({ x, y, z: y.map((_, j) => x.map((_, i) => values[i * y.length + j])) });

export const counting = (values, from = 1) => values.map((_, at) => at + from);

/** The theme has so many colours. */
export const MAX_SERIES = 16;

/** Values that are each a number or a list, as a list of columns. */
export function columns(values, most = MAX_SERIES) {
  const first = values.find((value) => value != null);
  return Array.isArray(first) ? first.slice(0, most).map((_, k) => values.map((row) => row?.[k])) : [values];
}

/** What a model's k-th of `count` outputs is called. */
export function outputName({ classes, target }, k, count) {
  if (classes) return count > 1 ? shortNames(classes.slice(0, count), 32)[k] : classes.at(-1);
  return target.length === count ? target[k] : count > 1 ? `y${k + 1}` : "y";
}

const LOGARITHMIC = { type: "log", minorloglabels: "none" };

/** Logarithmic where the values span enough for it to help. */
export function scaleFor(values) {
  const known = values.filter((value) => value != null);
  const low = known.reduce((a, b) => Math.min(a, b), Infinity);
  return low > 0 && known.some((value) => value > 100 * low) ? LOGARITHMIC : {};
}

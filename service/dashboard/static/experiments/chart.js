// The line chart that most of the experiments' figures are.
import { axis, line, upright } from "../figures/marks.js";

/**
 * `lines` are {name, x, y, series, dash, more}; one without a `series` is a grey reference.
 * `marks` are [x, label] pairs. `x` and `y` are an axis' title, or [title, options].
 */
export function chart({ title, note, x, y, lines, marks = [] }) {
  const colour = (c, series) => (series == null ? c.muted : c.series(series));
  return {
    title,
    note,
    draw: (c) => ({
      data: lines.map((each) =>
        line(each.name, each.x, each.y, colour(c, each.series), { dash: each.dash }, each.more),
      ),
      layout: {
        xaxis: axis(...[x].flat()),
        yaxis: axis(...[y].flat()),
        shapes: marks.map(([at, label]) => upright(at, c.edge, label)),
        ...(marks.length > 0 && { legend: { y: 1.08 }, margin: { t: 24 } }),
        // Each run is new, so an earlier zoom is not kept.
        uirevision: null,
      },
    }),
  };
}

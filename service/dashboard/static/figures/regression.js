// A regression on one input as a curve, and on two as a surface.
import { counted } from "../format.js";
import { axis, columns, dots, faded, line, outputName, surface, text } from "./marks.js";

function curve({ summary, sample, grid }) {
  const [x] = grid.axes;
  const [fitted, lower, upper, targets] = [grid.predictions, grid.lower, grid.upper, sample.y].map((each) =>
    columns(each),
  );
  const single = fitted.length === 1;
  const name = (k) => outputName(summary, k, fitted.length);
  const band = (k, colour) => [
    line("Lower", x, lower[k], colour, { width: 0 }, { showlegend: false }),
    line(
      "95% prediction interval",
      x,
      upper[k],
      colour,
      { width: 0 },
      { fill: "tonexty", fillcolor: faded(colour, 0.16), showlegend: single },
    ),
  ];
  return {
    title: "Fitted curve",
    note: `Over a sample of ${counted(sample.X.length, "row")}.`,
    draw: (c) => ({
      data: fitted.flatMap((y, k) => [
        ...(lower[k]?.[0] == null ? [] : band(k, c.series(k))),
        dots(
          "Rows",
          columns(sample.X)[0],
          targets[k],
          single ? c.muted : c.series(k),
          { size: 5, opacity: 0.55 },
          { showlegend: single },
        ),
        line(single ? "Fit" : name(k), x, y, c.series(k), { width: 2.5 }),
      ]),
      layout: {
        xaxis: axis(sample.features[0]),
        yaxis: axis(single ? name(0) : "Targets"),
        legend: { traceorder: "normal" },
      },
    }),
  };
}

function heights({ summary, sample, grid }) {
  const outputs = columns(grid.predictions);
  const name = outputName(summary, 0, outputs.length);
  const [targets] = columns(sample.y);
  const hover = (value) => ({
    hovertemplate: `%{x:.4~g}, %{y:.4~g}<br>${text(name)}: %{${value}:.4~g}<extra></extra>`,
  });
  // The targets set the colours, since a surface may run far off where there are no rows.
  const [low, high, colorscale] = [Math.min(...targets), Math.max(...targets), "Viridis"];
  const points = {
    color: targets,
    cmin: low,
    cmax: high,
    colorscale,
    size: 7,
    opacity: 1,
    line: { color: "#fff", width: 0.7 },
  };
  return {
    title: "Regression surface",
    note: `Predicted ${name}. Rows are coloured by their targets, so one that stands out is badly fitted.`,
    draw: (c) => ({
      data: [
        {
          type: "contour",
          ...surface(grid.axes, outputs[0]),
          ...hover("z"),
          zmin: low,
          zmax: high,
          colorscale,
          ncontours: 24,
          line: { width: 0 },
          colorbar: { thickness: 10, outlinewidth: 0, exponentformat: "e" },
        },
        dots("Rows", ...columns(sample.X), c.text, points, hover("marker.color")),
      ],
      layout: { ...plane(sample, grid), showlegend: false },
    }),
  };
}

/** The axes of a figure over two inputs. */
export function plane({ features }, { axes }) {
  const [xaxis, yaxis] = axes.map((values, at) =>
    axis(features[at], { range: [values[0], values.at(-1)], showgrid: false }),
  );
  return { xaxis, yaxis };
}

export function regression(view) {
  if (!view.grid || view.summary.classes) return null;
  return view.grid.axes.length === 1 ? curve(view) : heights(view);
}

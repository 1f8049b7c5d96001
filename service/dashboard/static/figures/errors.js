// Where a model goes wrong: a classifier's confusion matrix, and a regression's residuals.
import { counted, number } from "../format.js";
import { axis, columns, dots, faded, namedAxis, outputName, text } from "./marks.js";

const MAX_CLASSES = 50;
const MAX_WRITTEN = 12;

export function confusion({ classes, metrics: { confusion: all, covers } }) {
  if (!all?.length) return null;
  const counts = all.slice(0, MAX_CLASSES).map((row) => row.slice(0, MAX_CLASSES));
  const names = classes.slice(0, counts.length);
  const shares = counts.map((row, k) => row.map((count) => count / (all[k].reduce((a, b) => a + b) || 1)));
  const cut = all.length > counts.length ? ` The first ${counts.length} of ${all.length} classes.` : "";
  return {
    title: "Confusion matrix",
    rows: names.length + 4,
    note: `Counted ${covers}, and shaded by the share of each true class.${cut}`,
    draw: (c) => ({
      data: [
        {
          type: "heatmap",
          z: shares,
          zmin: 0,
          zmax: 1,
          colorscale: [
            [0, faded(c.series(0), 0.05)],
            [1, faded(c.series(0), 0.6)],
          ],
          showscale: false,
          xgap: 3,
          ygap: 3,
          text: counts.map((row) => row.map((count) => number(count))),
          texttemplate: counts.length <= MAX_WRITTEN ? "%{text}" : "",
          textfont: { color: c.text },
          customdata: names.map((truth) => names.map((guess) => `${text(truth)} taken for ${text(guess)}`)),
          hovertemplate: "%{customdata}: %{text}<extra></extra>",
        },
      ],
      layout: {
        xaxis: namedAxis(names, c, axis("Predicted")),
        yaxis: namedAxis(names, c, axis("True", { autorange: "reversed" })),
      },
    }),
  };
}

export function residuals({ summary, sample }) {
  if (!sample?.residuals?.y.length) return null;
  const [targets, predictions] = [columns(sample.residuals.y), columns(sample.residuals.predictions)];
  return {
    title: "Residuals",
    note: `Target minus prediction, on ${counted(targets[0].length, "row")}. A pattern means a missing term.`,
    draw: (c) => ({
      data: predictions.map((x, k) =>
        dots(
          outputName(summary, k, targets.length),
          x,
          x.map((value, at) => targets[k][at] - value),
          c.series(k),
          { opacity: 0.6 },
        ),
      ),
      layout: { xaxis: axis("Prediction"), yaxis: axis("Residual", { zeroline: true }) },
    }),
  };
}

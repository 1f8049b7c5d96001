// How far a classifier's probabilities can be trusted, and what each threshold would give.
import { h } from "../dom.js";
import { number, percent } from "../format.js";
import { field } from "../forms.js";
import { axis, line, upright } from "./marks.js";

const SHARE = { range: [-0.03, 1.03], tickformat: ".0%" };

export function calibration({ metrics: { calibration: bins, positive, covers } }) {
  if (!bins?.length) return null;
  const [x, y, most] = [
    bins.map((bin) => bin.predicted),
    bins.map((bin) => bin.observed),
    Math.max(...bins.map((bin) => bin.n)),
  ];
  const dots = {
    mode: "lines+markers",
    marker: { size: bins.map(({ n }) => 5 + 13 * Math.sqrt(n / most)) },
    text: bins.map(({ n }) => number(n)),
    hovertemplate: "%{text} rows<br>Predicted %{x:.1%}, observed %{y:.1%}<extra></extra>",
  };
  return {
    title: "Calibration",
    note: `Of ${positive == null ? "all classes" : `“${positive}”`}, ${covers}. On the diagonal, a probability comes true as often as it says.`,
    draw: (c) => ({
      data: [
        line("Ideal", [0, 1], [0, 1], c.edge, { width: 1, dash: "dash" }, { hoverinfo: "skip", hovertemplate: "" }),
        line("Observed", x, y, c.series(0), { width: 1 }, dots),
      ],
      layout: { xaxis: axis("Predicted probability", SHARE), yaxis: axis("Observed rate", SHARE), showlegend: false },
    }),
  };
}

/** A table like that of `evaluate`, at the edges of the calibration's bins, where the counts are known. */
function atEdges(bins) {
  const sum = (some, weight) => some.reduce((total, bin) => total + weight(bin), 0);
  const hits = (bin) => bin.n * bin.observed;
  const edges = [...new Set(bins.flatMap((bin) => [bin.from, bin.to]))].filter((edge) => edge > 0 && edge < 1);
  return edges.map((threshold) => {
    const above = bins.filter((bin) => bin.from >= threshold);
    const [caught, chosen, all] = [sum(above, hits), sum(above, (bin) => bin.n), sum(bins, hits)];
    return { threshold, precision: chosen ? caught / chosen : null, recall: all ? caught / all : null };
  });
}

/** Makes the figure, whose slider stays where it is put. `redraw` is called when it moves. */
export function thresholdFigure(redraw) {
  let [table, wanted] = [[], null];
  const slider = h("input", {
    type: "range",
    min: 0,
    oninput: () => ((wanted = table[slider.value].threshold), redraw()),
  });
  const control = field("Threshold", slider, h("output"));
  return ({ metrics, thresholds }) => {
    table = thresholds ?? (metrics.positive != null && metrics.calibration ? atEdges(metrics.calibration) : []);
    if (table.length < 2) return null;
    const distances = table.map(({ threshold }) => Math.abs(threshold - (wanted ?? (metrics.calibration ? 0.5 : 0))));
    const at = distances.indexOf(Math.min(...distances));
    const { threshold, precision, recall } = table[at];
    Object.assign(slider, { max: table.length - 1, value: at, ariaValueText: number(threshold) });
    const reading = `From ${number(threshold)} up: precision ${percent(precision)}, recall ${percent(recall)}`;
    control.querySelector("output").textContent = reading;
    const [x, ...curves] = ["threshold", "precision", "recall"].map((name) => table.map((row) => row[name]));
    return {
      title: "Precision and recall",
      note: `Of predicting “${metrics.positive}” from a threshold up, ${metrics.covers}.`,
      control,
      draw: (c) => ({
        data: ["Precision", "Recall"].map((name, k) => line(name, x, curves[k], c.series(k))),
        layout: {
          xaxis: axis(metrics.calibration ? "Probability" : "Score"),
          yaxis: SHARE,
          shapes: [upright(threshold, c.text)],
        },
      }),
    };
  };
}

// A model's metrics, as tiles and beside those of a plain linear model.
import { h } from "./dom.js";
import { counted, number, percent } from "./format.js";
import { table, tile } from "./parts.js";

const REGRESSION = [
  ["r2", "R²"],
  ["mse", "Mean squared error"],
  ["mae", "Mean absolute error"],
];
const CLASSIFICATION = [
  ["accuracy", "Accuracy", percent],
  ["precision", "Precision", percent],
  ["recall", "Recall", percent],
  ["auc", "AUC"],
];
const OF_A_CLASS = ["precision", "recall", "auc"];

/** Each is [name, title, write]. */
const measures = (metrics) => [...("accuracy" in metrics ? CLASSIFICATION : REGRESSION), ["loss", "Mean loss"]];

/** `covers` says which rows were scored. Rows that were learned since the last fit come first, and then held-out ones. */
export function shownMetrics({ metrics }) {
  const { n, fit } = metrics;
  const heldOut = metrics.cv ?? metrics.held_out?.auto;
  if (n || !fit) return { ...metrics, covers: `on ${counted(n, "row")} learned${fit ? " since the fit" : ""}` };
  if (heldOut) return { ...heldOut, covers: `on ${counted(heldOut.n, "held-out row")}` };
  return { ...fit, covers: `on the ${counted(fit.n, "fitted row")}` };
}

export function scoreTiles(metrics) {
  const { recent, covers, positive } = metrics;
  return measures(metrics).map(([name, title, write = number]) => {
    const whose = OF_A_CLASS.includes(name) && positive != null ? `of “${positive}”, ` : "";
    const lately =
      recent?.n < metrics.n && recent[name] != null ? `; ${write(recent[name])} on the last ${recent.n}` : "";
    return tile(title, write(metrics[name]), whose + covers + lately);
  });
}

/** What the learned basis gained, where the last fit had one. */
export function comparison({ metrics: { held_out: heldOut } }) {
  if (!heldOut) return null;
  const { linear, auto } = heldOut;
  const rows = measures(auto).map(([name, title, write = number]) => [title, write(linear[name]), write(auto[name])]);
  const head = [["Measure"], ["Plain linear model", "number"], ["Learned basis", "number"]];
  const note = h(
    "p.muted",
    {},
    `From the last fit, on the same ${counted(auto.n, "row")}, each scored without having been learned.`,
  );
  return h("div.card.compact.comparison", {}, h("h2", {}, "Held-out scores"), note, table(head, rows));
}

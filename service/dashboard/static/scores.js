// A model's metrics, as tiles.
import { counted, number, percent } from "./format.js";
import { tile } from "./parts.js";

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
  const { n, fit, cv } = metrics;
  if (n || !fit) return { ...metrics, covers: `on ${counted(n, "row")} learned${fit ? " since the fit" : ""}` };
  if (cv) return { ...cv, covers: `on ${counted(cv.n, "held-out row")}` };
  return { ...fit, covers: `on the ${counted(fit.n, "fitted row")}` };
}

export function scoreTiles(metrics) {
  const { recent, covers, positive } = metrics;
  return measures(metrics).map(([name, title, write = number]) => {
    const whose = OF_A_CLASS.includes(name) && positive != null ? `of ${positive}, ` : "";
    const lately =
      recent?.n < metrics.n && recent[name] != null ? `; ${write(recent[name])} on the last ${recent.n}` : "";
    return tile(title, write(metrics[name]), whose + covers + lately);
  });
}

// All that is shown of a model, from a view: the API's replies, as gather.js or standalone.py collects them.
import { fill, h } from "./dom.js";
import { basisFunctions } from "./figures/basis.js";
import { boundary } from "./figures/boundary.js";
import { confusion, residuals } from "./figures/errors.js";
import { fittingLoss, learningLoss } from "./figures/loss.js";
import { regression } from "./figures/regression.js";
import { parameters } from "./figures/weights.js";
import { ALGORITHMS, counted, number, percent, shownMetrics } from "./format.js";
import { empty, notice, tile, warning } from "./parts.js";
import { showFigures } from "./plot.js";

const FIGURES = [regression, boundary, learningLoss, parameters, confusion, residuals, basisFunctions, fittingLoss];
const REGRESSION = [
  ["r2", "R²"],
  ["mse", "Mean squared error"],
  ["mae", "Mean absolute error"],
];
const CLASSIFICATION = [
  ["accuracy", "Accuracy", percent],
  ["precision", "Precision", percent],
  ["recall", "Recall", percent],
  ["f1", "F1", percent],
];

export function chips({ spec, version }) {
  const [basis, kernel] = [spec.basis && `${spec.basis.type} basis`, spec.kernel && `${spec.kernel.type} kernel`];
  const texts = [ALGORITHMS[spec.algorithm], basis, kernel, `${spec.rule} rule`, `version ${version}`];
  return texts.filter(Boolean).map((text) => h("span.chip", {}, text));
}

function tiles(summary) {
  const metrics = shownMetrics(summary);
  const measures = [...(summary.classes ? CLASSIFICATION : REGRESSION), ["loss", "Mean loss"]];
  const note = (name, write) => (metrics.recent ? `${write(metrics.recent[name])} lately` : "on the fitted rows");
  return [
    tile("Rows", number(summary.n_samples), counted(summary.n_terms, "term")),
    measures.map(([name, title, write = number]) => tile(title, write(metrics[name]), note(name, write))),
  ];
}

function notices({ summary, sample }) {
  const { n_samples: rows, spec, features, warnings } = summary;
  return [
    warnings.map(warning),
    !rows && empty("Nothing learned yet", "Send this model rows through fit or learn, and its figures appear here."),
    rows > 0 && !sample && notice("The read-only token cannot see stored rows, so figures over the data are left out."),
    rows > 0 &&
      !spec.keep_sample &&
      Object.keys(features).length <= 2 &&
      notice("This model keeps no sample of its rows (keep_sample is false), so there are no figures over the data."),
  ];
}

/** `show` may be called again with a newer view. */
export function report() {
  const [metrics, messages, figures, spec] = [h("dl.tiles"), h("div.stack"), h("div.pair"), h("pre")];
  return {
    element: h("div.stack", {}, metrics, messages, figures),
    spec: h("details.card", {}, h("summary", {}, "Spec"), spec),
    show(view) {
      const trained = view.summary.n_samples > 0;
      metrics.hidden = figures.hidden = !trained;
      fill(metrics, tiles(view.summary));
      fill(messages, notices(view));
      spec.textContent = JSON.stringify(view.summary.spec, null, 2);
      showFigures(figures, trained ? FIGURES.map((figure) => figure(view)).filter(Boolean) : []);
    },
  };
}

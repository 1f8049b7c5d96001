// All that is shown of a model, from a view: the reply of GET …/figures.
import { fill, h } from "./dom.js";
import { basisFunctions } from "./figures/basis.js";
import { boundary } from "./figures/boundary.js";
import { effectFigure, importance } from "./figures/effects.js";
import { confusion, residuals } from "./figures/errors.js";
import { fittingLoss, learningLoss } from "./figures/loss.js";
import { regression } from "./figures/regression.js";
import { calibration, thresholdFigure } from "./figures/thresholds.js";
import { parameters } from "./figures/weights.js";
import { ALGORITHMS, counted, number } from "./format.js";
import { empty, notice, tile, warning } from "./parts.js";
import { showFigures } from "./plot.js";
import { comparison, scoreTiles, shownMetrics } from "./scores.js";

const MAX_NAMED = 5;
const LIST = new Intl.ListFormat("en-GB");

const chip = (text) => h("span.chip", {}, text);

export function specChips(spec) {
  const types = new Set([spec.basis ?? []].flat().map(({ type }) => (type === "auto" ? "learned" : type)));
  const texts = [
    ALGORITHMS[spec.algorithm],
    spec.family !== "gaussian" && spec.family,
    ...[...types].map((type) => `${type} basis`),
    spec.kernel && `${spec.kernel.type} kernel`,
    `${spec.rule} rule`,
  ];
  return texts.filter(Boolean).map(chip);
}

export const chips = ({ spec, version }) => [specChips(spec), chip(`version ${version}`)];

/** What the model predicts, and from what. */
function purpose({ target, classes, features, n_terms: terms, n_members: members, spec }) {
  const some = (names, noun) =>
    names.length <= MAX_NAMED ? LIST.format(names.map(String)) : counted(names.length, noun);
  const inputs = Object.keys(features).filter((name) => features[name] !== "ignored");
  const what = target.length ? some(target, "target") : classes ? "a class" : "a quantity";
  const among = !classes
    ? ""
    : ` (${classes.length <= MAX_NAMED ? classes.join(", ") : `${number(classes.length)} classes`})`;
  const fleet = spec.by
    ? ` It has ${counted(members, "member")} by ${spec.by}, and the figures are of a typical one.`
    : "";
  return `Predicts ${what}${among} from ${inputs.length ? some(inputs, "column") : counted(terms, "term")}.${fleet}`;
}

function notices({ summary, sample }) {
  const { n_samples: rows, spec, features, warnings } = summary;
  return [
    warnings.map(warning),
    !rows && empty("Nothing learned yet", "Once this model is fitted or learns rows, its figures appear here."),
    rows > 0 && !sample && notice("The read-only token cannot see stored rows, so figures over the data are left out."),
    rows > 0 &&
      !spec.keep_sample &&
      Object.keys(features).length <= 2 &&
      notice("This model keeps no sample of its rows, so there are no figures over the data."),
  ];
}

/** `show` may be called again with a newer view. */
export function report() {
  let view = null;
  const [about, tiles, messages, figures, spec] = [h("p"), h("dl.tiles"), h("div.stack"), h("div.pair"), h("pre")];
  const makers = [
    ...[regression, boundary, importance, effectFigure(draw), learningLoss, parameters, confusion],
    ...[thresholdFigure(draw), calibration, residuals, basisFunctions, fittingLoss],
  ];

  function draw() {
    showFigures(figures, view.summary.n_samples ? makers.map((figure) => figure(view)) : []);
  }

  function show(latest) {
    const { summary } = latest;
    view = { ...latest, classes: summary.classes, metrics: shownMetrics(summary) };
    about.hidden = tiles.hidden = figures.hidden = !summary.n_samples;
    about.textContent = purpose(summary);
    fill(tiles, tile("Rows", number(summary.n_samples), counted(summary.n_terms, "term")), scoreTiles(view.metrics));
    fill(messages, notices(view), comparison(summary));
    spec.textContent = JSON.stringify(summary.spec, null, 2);
    draw();
  }

  return {
    element: h("div.stack", {}, about, tiles, messages, figures),
    spec: h("details.card", {}, h("summary", {}, "Spec"), spec),
    show,
  };
}

// The list of models.
import { get, modelLink } from "../api.js";
import { fill, h } from "../dom.js";
import { ALGORITHMS, counted, number, percent } from "../format.js";
import { onSubmit, superseding } from "../forms.js";
import { empty, failure, heading, table } from "../parts.js";
import { shownMetrics } from "../scores.js";

const COLUMNS = [
  ["Model"],
  ["Algorithm", "optional"],
  ["Rows", "number"],
  ["Terms", "number optional"],
  ["Score", "number"],
  ["Drifts", "number optional"],
];

function score(model) {
  if (!model.n_samples) return "–";
  const { accuracy, r2, covers } = shownMetrics(model);
  return [model.classes ? `${percent(accuracy)} right` : `R² ${number(r2)}`, h("small", {}, covers)];
}

function cells(model) {
  const link = h("a", { href: modelLink(model.id) }, model.id);
  if (model.error) return [link, "–", "–", "–", h("span.danger", {}, "Damaged"), "–"];
  const algorithm = ALGORITHMS[model.spec.algorithm];
  return [link, algorithm, number(model.n_samples), number(model.n_terms), score(model), number(model.drift.count)];
}

const ways = () => [
  h("a.button", { href: "#/import" }, "Import"),
  h("a.button.primary", { href: "#/fit" }, "Fit a file"),
];

function nothingYet() {
  const links = h("div.row", {}, h("a.button", { href: "#/playground" }, "Open the playground"), ways());
  return empty("No models yet", "Fit one to a file here, or create one through the API.", links);
}

export async function modelsPage(root, { signal }) {
  // The filter is kept in the history's entry, for Back and for a reload.
  let search = history.state?.search ?? "";
  let { models, next, total } = await get("v1/models", { search }, signal);
  if (!total && !search) return fill(root, heading("Models"), nothingYet());
  const [list, count, problem] = [h("div.stack"), h("p", { role: "status" }), h("div.stack")];
  const label = "Filter by name";
  const filter = h("input", { type: "search", value: search, maxlength: 128, placeholder: label, "aria-label": label });
  const more = h("form.row", {}, h("button.primary", {}, "Load more"));
  const nextLoad = superseding(signal);

  function show() {
    const some = models.length < total ? `${number(models.length)} of ` : "";
    count.textContent = `${some}${counted(total, "model")}${search && " found"}`;
    const none = () => empty("No match", "No model has this in its name.");
    fill(list, models.length ? h("div.card.scroll", {}, table(COLUMNS, models.map(cells))) : none());
    fill(problem);
    more.hidden = !next;
  }

  async function load(after) {
    const page = await get("v1/models", { search, after }, nextLoad());
    [models, next, total] = [after ? [...models, ...page.models] : page.models, page.next, page.total];
    show();
  }

  filter.addEventListener("input", () => {
    search = filter.value.trim();
    more.hidden = true;
    history.replaceState({ search }, "");
    load().catch((error) => fill(problem, failure(error)));
  });
  onSubmit(more, problem, () => load(next));
  show();
  fill(root, heading("Models", count, filter, ...ways()), list, more, problem);
}

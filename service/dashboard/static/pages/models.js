// The list of models.
import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { ALGORITHMS, counted, number, percent, shownMetrics } from "../format.js";
import { onSubmit } from "../forms.js";
import { empty, heading, table } from "../parts.js";

const COLUMNS = [
  ["Model"],
  ["Algorithm", "optional"],
  ["Rows", "number"],
  ["Terms", "number optional"],
  ["Score", "number"],
  ["Drifts", "number optional"],
];

export const modelLink = (id) => `#/models/${encodeURIComponent(id)}`;

function cells(model) {
  const link = h("a", { href: modelLink(model.id) }, model.id);
  if (model.error) return [link, "–", "–", "–", h("span.danger", {}, "Damaged"), "–"];
  const { accuracy, r2 } = shownMetrics(model);
  const score = !model.n_samples ? "–" : model.classes ? `${percent(accuracy)} right` : `R² ${number(r2)}`;
  return [
    link,
    ALGORITHMS[model.spec.algorithm],
    number(model.n_samples),
    number(model.n_terms),
    score,
    number(model.drift.count),
  ];
}

function nothingYet() {
  const command = `curl -X PUT ${new URL("v1/models/demo", location.href)} -d '{"algorithm": "linear_regression"}'`;
  const links = [
    h("a.button.primary", { href: "#/fit" }, "Fit a file"),
    h("a.button", { href: "#/playground" }, "Open the playground"),
  ];
  return empty(
    "No models yet",
    "Fit one to a file here, or create one through the API.",
    h("div.row", {}, links),
    h("pre", {}, command),
  );
}

export async function modelsPage(root, { signal }) {
  let { models, next } = await get("v1/models", {}, signal);
  if (!models.length) return fill(root, heading("Models"), nothingYet());
  const [list, count, problem] = [h("div.stack"), h("p", { role: "status" }), h("div.stack")];
  const filter = h("input", {
    type: "search",
    placeholder: "Filter by name",
    "aria-label": "Filter by name",
    oninput: show,
  });
  const more = h("form.row", {}, h("button.primary", {}, "Load more"));

  function show() {
    const shown = models.filter(({ id }) => id.toLowerCase().includes(filter.value.trim().toLowerCase()));
    count.textContent = `${shown.length < models.length ? `${shown.length} of ` : ""}${counted(models.length, "model")}${next ? " so far" : ""}`;
    fill(
      list,
      shown.length
        ? h("div.card.scroll", {}, table(COLUMNS, shown.map(cells)))
        : empty("No match", "No model listed here has such a name."),
    );
    more.hidden = !next;
  }

  onSubmit(more, problem, async () => {
    const page = await get("v1/models", { after: next }, signal);
    [models, next] = [[...models, ...page.models], page.next];
    fill(problem);
    show();
  });
  show();
  fill(
    root,
    heading("Models", count, filter, h("a.button.primary", { href: "#/fit" }, "Fit a file")),
    list,
    more,
    problem,
  );
}

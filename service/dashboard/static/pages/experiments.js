// The list of experiments, and a page for each: its parameters, and the figures of its last run.
import { ApiError, call, get } from "../api.js";
import { fill, h } from "../dom.js";
import { cerebellum } from "../experiments/cerebellum.js";
import { conditioning } from "../experiments/conditioning.js";
import { eyeblink } from "../experiments/eyeblink.js";
import { feedbackError } from "../experiments/feedback-error.js";
import { internalModel } from "../experiments/internal-model.js";
import { words } from "../format.js";
import { onSubmit } from "../forms.js";
import { heading, loading, notice, tile } from "../parts.js";
import { showFigures } from "../plot.js";
import { schemaFields } from "../schema-form.js";
import { modelLink } from "./models.js";

// `show` turns a reply into tiles and figures. Parameters other than the `main` ones are folded away.
const EXPERIMENTS = new Map([
  ["conditioning", { show: conditioning, main: ["preset", "learning_rate"] }],
  ["eyeblink", { show: eyeblink, main: ["interval", "acquisition_trials", "extinction_trials", "block"] }],
  ["cerebellum", { show: cerebellum, main: ["mossy_fibers", "cell_counts", "in_degrees", "coding_levels"] }],
  ["internal-model", { show: internalModel, main: ["basis", "samples", "horizon", "noise"] }],
  ["feedback-error-learning", { show: feedbackError, main: ["arm", "basis", "cycles", "load"] }],
]);
const EXAMPLES = {
  groups: '[{"name": "mine", "phases": [{"trials": ["A+", "AB-"], "repeats": 50}]}]',
  salience: '{"A": 0.5}',
};

export async function experimentsPage(root, { signal }) {
  const { experiments } = await get("v1/experiments", {}, signal);
  const card = ({ name, description }) =>
    h("a.card", { href: `#/experiments/${name}` }, h("h2", {}, words(name)), h("p.muted", {}, description));
  const about = h(
    "p",
    {},
    "Conditioning, the cerebellum and motor learning, run on the same models and rules as everything else.",
  );
  fill(root, heading("Experiments", about), h("div.cards", {}, experiments.map(card)));
}

export async function experimentPage(root, { name, signal }) {
  if (!EXPERIMENTS.has(name))
    throw new ApiError(404, { code: "not_found", detail: `There is no experiment "${name}".` });
  const { show, main } = EXPERIMENTS.get(name);
  const [document, path] = [await get("openapi.json", {}, signal), `v1/experiments/${name}`];
  const { fields, read } = schemaFields(document, `/${path}`, EXAMPLES);
  const others = [...fields].filter(([key]) => !main.includes(key)).map(([, element]) => element);
  const more = h("details", {}, h("summary", {}, "More parameters"), h("div.fields", {}, others));
  const [output, results, figures] = [h("div.stack"), h("dl.tiles"), h("div.pair")];
  const form = h(
    "form.card.stack",
    {},
    h(
      "div.fields",
      {},
      main.map((key) => fields.get(key)),
    ),
    more,
    h("div.row", {}, h("button.primary", {}, "Run")),
  );
  // The browser cannot point at a bad field that is folded away.
  more.addEventListener("invalid", () => (more.open = true), true);
  onSubmit(form, output, async () => {
    fill(output, loading("Running…"));
    const report = await call("POST", path, { json: read(), signal });
    const shown = show(report);
    const kept = report.model_id && h("a", { href: modelLink(report.model_id) }, report.model_id);
    fill(output, kept && notice("The trained model is kept as ", kept, "."));
    fill(
      results,
      shown.tiles.map((each) => tile(...each)),
    );
    showFigures(figures, shown.figures);
  });
  const about = h("p", {}, document.paths[`/${path}`].post.description);
  fill(
    root,
    heading(words(name), about, h("a.button", { href: "#/experiments" }, "All experiments")),
    form,
    output,
    results,
    figures,
  );
  form.requestSubmit();
}

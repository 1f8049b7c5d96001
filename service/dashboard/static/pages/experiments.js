// The list of experiments, and a page for each: its parameters, and the figures of its last run.
import { ApiError, call, get, modelLink } from "../api.js";
import { fill, h } from "../dom.js";
import { cerebellum } from "../experiments/cerebellum.js";
import { conditioning } from "../experiments/conditioning.js";
import { designEditor, linkPreset } from "../experiments/design.js";
import { eyeblink } from "../experiments/eyeblink.js";
import { feedbackError } from "../experiments/feedback-error.js";
import { internalModel } from "../experiments/internal-model.js";
import { words } from "../format.js";
import { superseding } from "../forms.js";
import { failure, heading, loading, notice, tile } from "../parts.js";
import { showFigures } from "../plot.js";
import { bodyOf, schemaFields } from "../schema-form.js";

// `show` turns a reply into tiles and figures. Parameters other than the `main` ones are folded away.
// `editors` stand in for plain fields, and `link` ties fields to each other.
const EXPERIMENTS = new Map([
  [
    "conditioning",
    {
      show: conditioning,
      main: ["preset", "learning_rate", "groups"],
      editors: { groups: designEditor },
      link: linkPreset,
    },
  ],
  ["eyeblink", { show: eyeblink, main: ["interval", "acquisition_trials", "extinction_trials", "block"] }],
  ["cerebellum", { show: cerebellum, main: ["mossy_fibers", "cell_counts", "in_degrees", "coding_levels"] }],
  ["internal-model", { show: internalModel, main: ["basis", "samples", "horizon", "noise"] }],
  ["feedback-error-learning", { show: feedbackError, main: ["arm", "basis", "cycles", "load"] }],
]);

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

/** Put back what this tab last had in the fields, and note each change from now on. */
function keep(form, fields, key) {
  const kept = JSON.parse(sessionStorage.getItem(key)) ?? {};
  for (const [name, text] of Object.entries(kept)) if (fields.has(name)) fields.get(name).input.value = text;
  form.addEventListener("input", () => {
    const texts = [...fields].map(([name, { input }]) => [name, input.value]);
    sessionStorage.setItem(key, JSON.stringify(Object.fromEntries(texts)));
  });
}

function parameterForm(fields, main, reset) {
  const elements = (names) =>
    h(
      "div.fields",
      {},
      names.map((name) => fields.get(name).element),
    );
  const others = [...fields.keys()].filter((name) => !main.includes(name));
  const more = h("details", {}, h("summary", {}, "More parameters"), elements(others));
  // The browser cannot point at a bad field that is folded away.
  more.addEventListener("invalid", () => (more.open = true), true);
  const buttons = [h("button.primary", {}, "Run"), h("button", { type: "button", onclick: reset }, "Defaults")];
  return h("form.card.stack", {}, elements(main), more, h("div.row", {}, buttons));
}

export async function experimentPage(root, { name, signal }) {
  if (!EXPERIMENTS.has(name))
    throw new ApiError(404, { code: "not_found", detail: `There is no experiment "${name}".` });
  const { show, main, editors, link } = EXPERIMENTS.get(name);
  const [document, path, key] = [await get("openapi.json", {}, signal), `v1/experiments/${name}`, `vermis-${name}`];
  const fields = schemaFields(document, `/${path}`, editors);
  const [output, tiles, figures] = [h("div.stack"), h("dl.tiles"), h("div.pair")];
  const outdated = notice("These results are of earlier parameters. Press Run for those above.");
  const results = h("div.stack", {}, tiles, figures);
  const nextRun = superseding(signal);
  const form = parameterForm(fields, main, () => {
    nextRun();
    sessionStorage.removeItem(key);
    experimentPage(root, { name, signal }).catch((error) => fill(output, failure(error)));
  });
  const linked = link?.(fields, () => form.requestSubmit());
  keep(form, fields, key);

  function markOutdated(is) {
    outdated.hidden = !(is && tiles.childElementCount);
    results.classList.toggle("outdated", is);
  }

  // A run belongs to the values that it started with, so an edit ends it.
  form.addEventListener("input", () => {
    nextRun();
    fill(output);
    markOutdated(true);
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const run = nextRun();
    fill(output, loading("Running…"));
    try {
      const body = bodyOf(fields);
      const report = await call("POST", path, { json: linked?.body(body) ?? body, signal: run });
      const shown = show(report);
      const kept = report.model_id && h("a", { href: modelLink(report.model_id) }, report.model_id);
      fill(output, kept && notice("The trained model is kept as ", kept, "."));
      fill(
        tiles,
        shown.tiles.map((each) => tile(...each)),
      );
      showFigures(figures, shown.figures);
      linked?.ran(report);
      markOutdated(false);
    } catch (error) {
      if (!run.aborted) fill(output, failure(error));
    }
  });
  const about = h("p", {}, document.paths[`/${path}`].post.description);
  const all = h("a.button", { href: "#/experiments" }, "All experiments");
  markOutdated(false);
  fill(root, heading(words(name), about, all), form, output, outdated, results);
  form.requestSubmit();
}

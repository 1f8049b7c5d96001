// Drop a file, name the target, and fit.
import { call, modelLink } from "../api.js";
import { fill, h } from "../dom.js";
import { DATA_FILES, dropZone } from "../files/drop.js";
import { progressBar } from "../files/progress.js";
import { readingFields } from "../files/reading.js";
import { columnChoices } from "../fit/columns.js";
import { nameField, specFields } from "../fit/spec.js";
import { train } from "../fit/training.js";
import { counted } from "../format.js";
import { field, onSubmit, superseding } from "../forms.js";
import { mayLeave } from "../leaving.js";
import { failure, heading, notice, warning } from "../parts.js";
import { comparison } from "../scores.js";
import { isReadOnly } from "../token.js";

function showOutcome(output, fitted) {
  if (!fitted.warnings.length) return location.assign(modelLink(fitted.id));
  // Warnings about the file are in this reply alone, so they are shown before moving on.
  const open = h("a.button", { href: modelLink(fitted.id) }, "Open the model");
  const rows = notice(`Fitted to ${counted(fitted.n_samples, "row")}.`);
  fill(output, rows, comparison(fitted), fitted.warnings.map(warning), h("div.row", {}, open));
  open.focus();
}

async function fileCards(file, signal) {
  const reading = await readingFields(file, inspect);
  const [[named, name], spec] = [nameField(file), specFields()];
  const columns = columnChoices(spec.suggest);
  const [remarks, output] = [h("div.stack"), h("div.stack")];
  const form = h(
    "form.card.stack",
    { hidden: true },
    h("div.fields", {}, columns.targetField, spec.main, named),
    columns.element,
    h("details", {}, h("summary", {}, "More options"), h("div.fields", {}, spec.ofRows, spec.tuning)),
    h("div.row", {}, h("button.primary", {}, "Fit")),
    output,
  );
  // Some files can be read only once their target is known, such as JSON records of just x and y.
  const target = h("input", { autocomplete: "off", onchange: inspect });
  const askTarget = h("div.fields");
  const nextInspection = superseding(signal);
  let own = null;

  async function inspect() {
    const bar = progressBar("Reading the columns");
    const request = { ...reading.request(), progress: bar.sent, signal: nextInspection() };
    request.query.target = target.value.trim() || null;
    fill(remarks, bar.element);
    form.hidden = true;
    try {
      const found = await call("POST", "v1/inspect", request);
      reading.offerSheets(found);
      columns.show(found);
      fill(remarks, found.warnings?.filter(({ code }) => code !== "several_sheets").map(warning));
      form.hidden = false;
    } catch (error) {
      if (request.signal.aborted) return;
      reading.offerSheets(error.problem ?? {});
      if (error.message.includes("?target=")) fill(askTarget, field("Column to predict", target, null, "target"));
      fill(remarks, failure(error));
    }
  }

  onSubmit(form, output, async () => {
    const [stop, sent, chosen] = [new AbortController(), reading.request(), columns.read()];
    const model = { id: name.value, spec: spec.read(chosen.kinds), own };
    const request = {
      ...sent,
      query: { ...sent.query, ...chosen.query, ...spec.query() },
      signal: AbortSignal.any([signal, stop.signal]),
    };
    const bar = progressBar("Fitting", () => stop.abort());
    fill(output, bar.element);
    const fitted = await train(model, request, bar);
    if (!fitted || signal.aborted) return fill(output);
    own = fitted.id;
    showOutcome(output, fitted);
  });
  inspect();
  return [h("div.card.stack", {}, reading.element, askTarget, remarks), form];
}

export function fitPage(root, { signal }) {
  const [below, nextFile] = [h("div.stack"), superseding(signal)];
  async function chosen(file) {
    const own = nextFile();
    const cards = await fileCards(file, own).catch(failure);
    if (!own.aborted) fill(below, cards);
  }
  const about = h("p", {}, "Categories, dates and missing values are taken as they come. Nothing needs scaling.");
  const zone = isReadOnly()
    ? notice("The read-only token cannot fit models. Change it at the top of the page.")
    : dropZone("Data file", DATA_FILES, chosen, mayLeave);
  fill(root, h("div", {}, h("div.stack.narrow", {}, heading("Fit a file", about), zone, below)));
}

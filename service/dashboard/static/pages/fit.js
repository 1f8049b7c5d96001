// Drop a file, choose the target and the algorithm, and fit.
import { call, modelPath, send } from "../api.js";
import { fill, h } from "../dom.js";
import { columnsOf, mediaType } from "../files.js";
import { ALGORITHMS, counted, number } from "../format.js";
import { ask, field, onSubmit, options, parsed } from "../forms.js";
import { failure, heading, loading, notice, warning } from "../parts.js";
import { isReadOnly } from "../token.js";
import { modelLink } from "./models.js";

const BASES = ["rbf", "polynomial", "fourier", "random", "granule", "cmac"];

function dropZone(chosen) {
  const title = h("strong", {}, "Drop a file here, or choose one");
  const note = h("span.muted", {}, "CSV, Excel, Parquet, Arrow, JSON, NDJSON or LIBSVM, gzipped or not");
  // The input covers the zone, so the browser itself takes the drop.
  const input = h("input", { type: "file", "aria-label": "Data file" });
  const zone = h("div.drop", {}, title, note, input);
  for (const kind of ["dragenter", "dragleave", "drop"]) {
    input.addEventListener(kind, () => zone.classList.toggle("over", kind === "dragenter"));
  }
  input.addEventListener("change", () => {
    const [file] = input.files;
    if (!file) return;
    // Otherwise choosing the same file again, once it is mended, would be no change.
    input.value = "";
    title.textContent = file.name;
    note.textContent = `${number(Math.ceil(file.size / 1000))} kB. Drop or choose another to change it.`;
    chosen(file);
  });
  return zone;
}

function columnChoices(columns) {
  const target = h(
    "select",
    {},
    options(
      columns.map((name) => [name, name]),
      columns.at(-1),
    ),
  );
  const boxes = columns.map((value) => h("input", { type: "checkbox", value, checked: true }));
  const labels = boxes.map((box) => h("label.choice", {}, box, box.value));
  const hideTarget = () => labels.forEach((label, at) => (label.hidden = at === target.selectedIndex));
  target.addEventListener("change", hideTarget);
  hideTarget();
  const ignored = () => columns.filter((_, at) => !boxes[at].checked && at !== target.selectedIndex);
  return {
    target: columns.length > 0 && field("Target", target, "The column to predict."),
    inputs: columns.length > 0 && h("fieldset", {}, h("legend", {}, "Inputs"), h("div.row.choices", {}, labels)),
    query: () => (columns.length ? { target: target.value, ignore: ignored() } : {}),
  };
}

/** Create the model and fit it. One that was made for a fit that fails is removed again. */
async function fit(id, spec, request) {
  const path = modelPath(id);
  const created = (await send("PUT", path, { json: spec })).status === 201;
  const question = h("p", {}, `${id} exists. Fitting replaces what it has learned, and keeps that as a checkpoint.`);
  if (!created && !(await ask("Fit it again?", question, "Fit again"))) return null;
  try {
    return await call("POST", `${path}/fit`, request);
  } catch (error) {
    // The fit's own failure is the one to report.
    if (created) await send("DELETE", path).catch(() => {});
    throw error;
  }
}

function progressBar(cancel) {
  const [bar, text] = [
    h("progress", { value: 0, "aria-label": "Progress" }),
    h("span", { role: "status" }, "Sending…"),
  ];
  const button = h("button", { type: "button", onclick: cancel }, "Cancel");
  function progress(share) {
    text.textContent = share < 1 ? `Sending… ${Math.floor(100 * share)}%` : "Fitting…";
    if (share < 1) bar.value = share;
    else bar.removeAttribute("value");
  }
  return { element: h("div", {}, h("div.heading", {}, text, button), bar), progress };
}

function fitForm(file, columns, signal) {
  const choices = columnChoices(columns);
  const stem = file.name
    .replace(/\..*/, "")
    .replaceAll(/[^\w-]+/g, "-")
    .replace(/^-+/, "")
    .slice(0, 100);
  const name = h("input", { value: stem || "model", required: true, pattern: String.raw`\w[\w.:\-]{0,127}` });
  const algorithm = h("select", {}, options(Object.entries(ALGORITHMS)));
  const basis = h("select", {}, options([["", "none"], ...BASES.map((type) => [type, type])]));
  const more = h("textarea", { rows: 2, placeholder: '{"l2": "auto", "missing": [-200]}' });
  const output = h("div.stack");
  const form = h(
    "form.card.stack",
    {},
    h(
      "div.fields",
      {},
      choices.target,
      field("Algorithm", algorithm, "Linear regression for a number; logistic regression for a class."),
      field("Basis", basis, "For curves. Try rbf first."),
      field("Model name", name, "Letters, digits and _ . : -"),
    ),
    choices.inputs,
    h("details", {}, h("summary", {}, "More options"), field("Other spec fields", more, "A JSON object.")),
    h("div.row", {}, h("button.primary", {}, "Fit")),
    output,
  );
  return onSubmit(form, output, async () => {
    const extra = parsed(more.value.trim() || "{}", "The other spec fields");
    const spec = { algorithm: algorithm.value, ...(basis.value && { basis: { type: basis.value } }), ...extra };
    const stop = new AbortController();
    const { element, progress } = progressBar(() => stop.abort());
    fill(output, element);
    const request = { body: file, type: mediaType(file), query: choices.query(), progress };
    const fitted = await fit(name.value, spec, { ...request, signal: AbortSignal.any([signal, stop.signal]) });
    if (!fitted) return fill(output);
    if (!fitted.warnings.length) return location.assign(modelLink(fitted.id));
    // Warnings about the file are in this reply alone, so they are shown before moving on.
    const open = h("a.button", { href: modelLink(fitted.id) }, "Open the model");
    fill(
      output,
      notice(`Fitted to ${counted(fitted.n_samples, "row")}.`),
      fitted.warnings.map(warning),
      h("div.row", {}, open),
    );
    open.focus();
  });
}

export function fitPage(root, { signal }) {
  let below = h("div.stack");
  async function chosen(file) {
    // A slow answer about an earlier file goes to an element that is no longer shown.
    const own = h("div.stack", {}, loading("Reading the columns…"));
    below.replaceWith(own);
    below = own;
    try {
      fill(own, fitForm(file, await columnsOf(file, signal), signal));
    } catch (error) {
      fill(own, failure(error));
    }
  }
  const about = h("p", {}, "Categories, dates and missing values are taken as they come. Nothing needs scaling.");
  const zone = isReadOnly()
    ? notice("The read-only token cannot fit models. Change it at the top of the page.")
    : dropZone(chosen);
  fill(root, h("div", {}, h("div.stack.narrow", {}, heading("Fit a file", about), zone, below)));
}

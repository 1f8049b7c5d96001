// Make a model from a file that Export wrote.
import { call, exists, modelLink, modelPath } from "../api.js";
import { fill, h } from "../dom.js";
import { dropZone } from "../files/drop.js";
import { progressBar } from "../files/progress.js";
import { nameField } from "../fit/spec.js";
import { ask, onSubmit } from "../forms.js";
import { heading } from "../parts.js";

function importForm(file, signal) {
  const [[named, name], output] = [nameField(file), h("div.stack")];
  const button = h("div.row", {}, h("button.primary", {}, "Import"));
  return onSubmit(h("form.card.stack", {}, h("div.fields", {}, named), button, output), output, async () => {
    const id = name.value;
    const replace = await exists(id);
    const question = h("p", {}, `${id} exists. The file takes its place, and it is kept as a checkpoint.`);
    if (replace && !(await ask("Replace it?", question, "Replace"))) return;
    const bar = progressBar("Checking the file");
    fill(output, bar.element);
    const request = { body: file, type: "application/octet-stream", query: { replace }, progress: bar.sent, signal };
    await call("PUT", `${modelPath(id)}/import`, request);
    location.assign(modelLink(id));
  });
}

export function importPage(root, { signal }) {
  const below = h("div.stack");
  const zone = dropZone("Model file", "A .vermis file", (file) => fill(below, importForm(file, signal)));
  const about = h("p", {}, "A model that was exported, here or elsewhere, goes on learning from where it was.");
  fill(root, h("div", {}, h("div.stack.narrow", {}, heading("Import a model", about), zone, below)));
}

// A model's checkpoints: keep one, and go back to one.
import { get, modelPath, send } from "../api.js";
import { fill, h } from "../dom.js";
import { number } from "../format.js";
import { ask } from "../forms.js";
import { table } from "../parts.js";
import { isReadOnly } from "../token.js";
import { section } from "./section.js";

const COLUMNS = [
  ["Checkpoint"],
  ["Made", "optional"],
  ["Version", "number"],
  ["Rows", "number optional"],
  ["", "number"],
];

export function checkpoints(id, signal) {
  const [path, list] = [`${modelPath(id)}/checkpoints`, h("div.scroll.compact")];
  const change = (address) => send("POST", address).then(part.refresh, part.fail);

  async function restore(name) {
    const question = h("p", {}, `${id} goes back to ${name}. Its present state is kept as a checkpoint.`);
    if (await ask("Restore this checkpoint?", question, "Restore")) change(`${path}/${name}/restore`);
  }

  const cells = ({ name, created, version, n_samples: rows }) => [
    name,
    new Date(created).toLocaleString(),
    number(version),
    number(rows),
    !isReadOnly() && h("button", { onclick: () => restore(name), "aria-label": `Restore ${name}` }, "Restore"),
  ];
  const keep =
    !isReadOnly() && h("div.row", {}, h("button", { onclick: () => change(path) }, "Keep the present state"));
  let shown = null;
  const part = section("Checkpoints", [list, keep], async () => {
    const { checkpoints: found } = await get(path, {}, signal);
    // A model that is learning must not take a button from under the pointer.
    if (shown === (shown = JSON.stringify(found))) return;
    fill(list, found.length ? table(COLUMNS, found.toReversed().map(cells)) : h("p.muted", {}, "None yet."));
  });
  return part;
}

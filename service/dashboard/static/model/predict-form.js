// A form that tries one prediction.
import { call, modelPath } from "../api.js";
import { fill, h } from "../dom.js";
import { field, onSubmit, options, parsed } from "../forms.js";
import { answer } from "./answer.js";
import { contributions } from "./contributions.js";

const MAX_PROBED = 1000;
const BOOLEANS = ["", "true", "false"].map((value) => [value, value]);

/** A feature's field, and how to read its value. */
function input(name, kind, start) {
  if (kind === "number") {
    const control = h("input", { type: "number", step: "any", value: start && Number(start.toPrecision(6)) });
    return { element: field(name, control), control, read: Number };
  }
  if (kind === "boolean") {
    const control = h("select", {}, options(BOOLEANS));
    return { element: field(name, control, kind), control, read: (text) => text === "true" };
  }
  const control = h("input", { type: "text", autocomplete: "off" });
  if (kind === "tags") {
    const read = (text) => text.split(",").flatMap((tag) => tag.trim() || []);
    return { element: field(name, control, "tags, with commas between"), control, read };
  }
  const element = field(name, control, kind);
  const list = element.appendChild(h("datalist", { id: `${control.id}-levels` }));
  control.setAttribute("list", list.id);
  return { element, control, list, read: String };
}

/** Levels are suggestions: any other may be typed. */
function offer(list, levels) {
  if (levels.join("\n") === [...list.options].map(({ value }) => value).join("\n")) return;
  fill(
    list,
    levels.map((value) => h("option", { value })),
  );
}

/** `show` may be called again with a newer view. What has been typed stays, in the fields that do. */
export function predictForm(signal) {
  let [summary, inputs, shape, nColumns] = [null, new Map(), null, 0];
  const area = h("textarea", { rows: 3, required: true, placeholder: '{"name": 1.5} or [1.5, 0]' });
  const asJson = field("Row", area, "As JSON: an object by name, or an array.");
  const [hint, fields, output] = [h("p.muted"), h("div.fields"), h("div.stack", { "aria-live": "polite" })];
  const element = h(
    "form.card.stack",
    {},
    h("div", {}, h("h2", {}, "Try a prediction"), hint),
    fields,
    h("div.row", {}, h("button.primary", {}, "Predict")),
    output,
  );

  function rebuild(kinds, sample) {
    const [earlier, focused] = [inputs, document.activeElement];
    inputs = new Map();
    for (const [name, kind] of kinds) {
      const start = sample?.X[0]?.[sample.features.indexOf(name)];
      inputs.set(name, earlier.get(name)?.kind === kind ? earlier.get(name) : { kind, ...input(name, kind, start) });
    }
    fill(fields, inputs.size ? [...inputs.values()].map((each) => each.element) : asJson);
    fill(output);
    if (fields.contains(focused)) focused.focus();
  }

  function row() {
    if (!inputs.size) return parsed(area.value, "The row");
    const cells = [...inputs].map(([name, { control, read }]) => [name, control.value ? read(control.value) : null]);
    return Object.fromEntries(cells.filter(([, value]) => value !== null || !summary.spec.sparse));
  }

  /** Under a basis or a kernel each column costs predictions, and the service refuses too many. A fleet has none. */
  const isExplained = () =>
    summary.n_samples > 0 &&
    !summary.spec.by &&
    (nColumns <= MAX_PROBED || !(summary.spec.basis || summary.spec.kernel));

  onSubmit(element, output, async () => {
    const query = { interval: summary.classes ? null : 0.95, include: isExplained() ? "contributions" : null };
    const reply = await call("POST", `${modelPath(summary.id)}/predict`, { json: { x: row() }, query, signal });
    fill(output, answer(reply), contributions(reply, summary));
  });

  function show(view) {
    [summary, nColumns] = [view.summary, view.effects?.n_columns ?? Infinity];
    const kinds = Object.entries(view.levels ? summary.features : {}).filter(([, kind]) => kind !== "ignored");
    if (kinds.length && summary.spec.by) kinds.unshift([summary.spec.by, "member"]);
    const now = JSON.stringify([kinds, summary.target]);
    if (now !== shape) rebuild(kinds, view.sample);
    shape = now;
    for (const [name, levels] of Object.entries(view.levels ?? {})) offer(inputs.get(name).list, levels);
    hint.textContent = `An empty field counts as ${summary.spec.sparse ? "0" : "missing"}.`;
  }

  return { element, show };
}

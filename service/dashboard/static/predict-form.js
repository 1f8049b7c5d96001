// A form that tries one prediction.
import { call, modelPath } from "./api.js";
import { fill, h } from "./dom.js";
import { number, percent } from "./format.js";
import { field, onSubmit, options, parsed } from "./forms.js";
import { table, tile, warning } from "./parts.js";

const MAX_FIELDS = 36;
const MAX_CLASSES = 8;

function control(kind, start) {
  if (kind === "number")
    return h("input", { type: "number", step: "any", value: start && Number(start.toPrecision(6)) });
  if (kind === "boolean")
    return h(
      "select",
      {},
      options([
        ["", ""],
        ["true", "true"],
        ["false", "false"],
      ]),
    );
  return h("input", { type: "text", autocomplete: "off" });
}

/** Offer the levels that the largest weights name. Any other may be typed. */
function suggestions(input, name, { weights, terms = Object.keys(weights) }) {
  const levels = terms.filter((term) => term.startsWith(`${name}=`)).map((term) => term.slice(name.length + 1));
  input.setAttribute("list", `${input.id}-levels`);
  return h(
    "datalist",
    { id: `${input.id}-levels` },
    levels.map((value) => h("option", { value })),
  );
}

/** The fields, and a function that reads the row from them. */
function inputs({ summary: { features, spec }, sample, weights }) {
  const kinds = Object.entries(features);
  if (!kinds.length || kinds.length > MAX_FIELDS) {
    const area = h("textarea", { rows: 3, required: true, placeholder: '{"name": 1.5} or [1.5, 0]' });
    return [field("Row", area, "As JSON: an object by name, or an array."), () => parsed(area.value, "The row")];
  }
  const controls = kinds.map(([name, kind]) => control(kind, sample?.X[0]?.[sample.features.indexOf(name)]));
  const read = (kind, text) => (kind === "number" ? Number(text) : kind === "boolean" ? text === "true" : text);
  const cells = () =>
    kinds.map(([name, kind], at) => [name, controls[at].value ? read(kind, controls[at].value) : null]);
  return [
    kinds.map(([name, kind], at) => [
      field(name, controls[at], kind !== "number" && kind),
      kind === "category" && suggestions(controls[at], name, weights),
    ]),
    () => Object.fromEntries(cells().filter(([, value]) => value !== null || !spec.sparse)),
  ];
}

function answer({ predictions: [prediction], lower, upper, classes, scores, probabilities, warnings = [] }) {
  const values = probabilities?.[0] ?? [scores?.[0]].flat();
  const ranked =
    classes?.length === values.length && classes.map((label, k) => [label, values[k]]).sort((a, b) => b[1] - a[1]);
  const [title, write] = probabilities ? ["Probability", percent] : ["Score", number];
  const interval = [lower?.[0]].flat()[0] != null && `95% interval: ${number(lower[0])} to ${number(upper[0])}`;
  const note = classes ? !ranked && `Score ${number(values)}` : interval;
  return [
    h("dl.tiles", {}, tile("Prediction", classes ? String(prediction ?? "–") : number(prediction), note)),
    ranked &&
      table(
        [["Class"], [title, "number"]],
        ranked.slice(0, MAX_CLASSES).map(([label, value]) => [String(label), write(value)]),
      ),
    warnings.map(warning),
  ];
}

export function predictForm(view) {
  const { id, classes, spec } = view.summary;
  const [fields, read] = inputs(view);
  const output = h("div.stack", { "aria-live": "polite" });
  const hint = h(
    "p.muted",
    {},
    `An empty field counts as ${spec.sparse ? "0" : "missing, and takes the column's mean"}.`,
  );
  const form = h(
    "form.card.stack",
    {},
    h("div", {}, h("h2", {}, "Try a prediction"), hint),
    h("div.fields", {}, fields),
    h("div.row", {}, h("button.primary", {}, "Predict")),
    output,
  );
  return onSubmit(form, output, async () => {
    const query = classes ? {} : { interval: 0.95 };
    fill(output, answer(await call("POST", `${modelPath(id)}/predict`, { json: { x: read() }, query })));
  });
}

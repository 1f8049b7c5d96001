// A model's challengers: add one, compare it with the live model, and promote it.
import { get, modelPath, send } from "../api.js";
import { fill, h } from "../dom.js";
import { specFields } from "../fit/spec.js";
import { counted, number, percent } from "../format.js";
import { ask, field, onSubmit } from "../forms.js";
import { table, warning } from "../parts.js";
import { specChips } from "../report.js";
import { isReadOnly } from "../token.js";
import { section } from "./section.js";

const MEASURES = [
  ["loss", "Mean loss"],
  ["mse", "Mean squared error"],
  ["mae", "Mean absolute error"],
  ["error_rate", "Error rate", percent],
];
const COLUMNS = [
  ["Measure"],
  ["Live", "number"],
  ["Challenger", "number"],
  ["Difference, 95% interval", "number optional"],
  ["Better"],
  ["Lately", "optional"],
];
const verdict = ({ better }) => ({ challenger: "Challenger", live: "Live" })[better] ?? "Unclear";

function standing({ overall, recent, skipped, failed, error }) {
  const rows = MEASURES.filter(([name]) => overall[name]).map(([name, title, write = number]) => {
    const { live, challenger, lower, upper } = overall[name];
    const interval = lower == null ? "–" : `${write(lower)} to ${write(upper)}`;
    return [title, write(live), write(challenger), interval, verdict(overall[name]), verdict(recent[name])];
  });
  const refused = skipped ? ` It refused ${counted(skipped, "row")}.` : "";
  const compared = `Compared on ${counted(overall.n, "row")}; “lately” is their later half.`;
  return [
    error && warning({ code: failed ? "failed" : error.code, detail: error.detail }),
    h("p.muted", {}, (overall.n ? compared : "It is compared once the model learns more rows.") + refused),
    overall.n > 0 && h("div.scroll.compact", {}, table(COLUMNS, rows)),
  ];
}

function additionForm(add) {
  const [spec, output] = [specFields(), h("div.stack")];
  const name = h("input", { required: true, pattern: String.raw`\w[\w.:\-]{0,127}`, autocomplete: "off" });
  const fields = h(
    "div.fields",
    {},
    field("Challenger name", name, "Letters, digits and _ . : -"),
    spec.main,
    spec.tuning,
  );
  const form = h("form.stack", {}, fields, h("div.row", {}, h("button.primary", {}, "Add a challenger")), output);
  onSubmit(form, output, async () => {
    await add(name.value, spec.read({}));
    fill(output);
  });
  return { form, suggest: spec.suggest };
}

export function challengers(id, signal) {
  const [path, list] = [`${modelPath(id)}/challengers`, h("div.stack")];
  let cards = new Map();

  async function confirmed(title, text, accept, method, address) {
    if (await ask(title, h("p", {}, text), accept)) await send(method, address).then(part.refresh, part.fail);
  }

  function card({ name, spec }) {
    const swap = `${name} is served as ${id} from now on. The live model is kept as a checkpoint.`;
    const promote = () => confirmed("Promote this challenger?", swap, "Promote", "POST", `${path}/${name}/promote`);
    const remove = () =>
      confirmed("Remove this challenger?", `What ${name} has learned is lost.`, "Remove", "DELETE", `${path}/${name}`);
    const buttons = [h("button", { onclick: promote }, "Promote"), h("button.danger", { onclick: remove }, "Remove")];
    const title = h("div.row", {}, h("h2", {}, name), specChips(spec));
    const head = h("div.heading", {}, title, !isReadOnly() && h("div.row", {}, buttons));
    return h("section.card.stack", { "aria-label": name }, head, h("div.stack"));
  }

  const adding = additionForm((name, spec) => send("PUT", `${path}/${name}`, { json: spec }).then(part.refresh));
  const about = h(
    "p.muted",
    {},
    "A challenger learns the rows that this model learns from now on, and is never served.",
  );
  const part = section("Challengers", [about, list, !isReadOnly() && adding.form], async ({ summary }) => {
    adding.suggest({ algorithm: summary.spec.algorithm });
    const { challengers: found } = await get(path, {}, signal);
    // The cards last, so that a model that is learning takes no button from under the pointer.
    const keys = found.map(({ name, spec }) => JSON.stringify([name, spec]));
    if (keys.join() !== [...cards.keys()].join()) {
      cards = new Map(found.map((each, at) => [keys[at], card(each)]));
      fill(list, [...cards.values()]);
    }
    found.forEach((each, at) => fill(cards.get(keys[at]).lastChild, standing(each)));
  });
  return part;
}

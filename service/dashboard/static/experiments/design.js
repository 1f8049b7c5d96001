// An editor of conditioning designs: groups, each with its phases of trials.
import { fill, h } from "../dom.js";
import { field } from "../forms.js";

const TRIAL = /^([A-Z][a-z0-9]*)+(\+(\d+(\.\d+)?)?|-|\?)$/;
const SYNTAX =
  "A trial is its cues, each starting with a capital, and then + for the outcome, - for none, +0.5 for another " +
  "size, or ? for a probe that teaches nothing. Put spaces between trials: A+ AB- Light+0.5 B?";
const newPhase = () => ({ trials: ["A+"], repeats: 50, shuffle: false });

/** Like a control, it has a `value`, the groups as JSON, and sends an input event on each edit. */
export function designEditor() {
  let groups = [];
  const list = h("div.stack");

  const button = (text, edit) => h("button.quiet", { type: "button", onclick: () => reshape(edit) }, text);
  const removal = (text, items, item) => items.length > 1 && button(text, () => items.splice(items.indexOf(item), 1));

  function reshape(edit) {
    edit();
    draw();
    element.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function toggle(text, owner, key) {
    const oninput = ({ target }) => (owner[key] = target.checked);
    return h("label.choice", {}, h("input", { type: "checkbox", checked: owner[key], oninput }), text);
  }

  function trialsInput(phase) {
    const input = h("input", { value: phase.trials.join(" "), required: true, autocomplete: "off", oninput: read });
    function read() {
      phase.trials = input.value.replaceAll(/[−–]/g, "-").match(/[^\s,]+/g) ?? [];
      const stray = phase.trials.find((trial) => !TRIAL.test(trial));
      input.setCustomValidity(stray ? `${stray} is not a trial. Write its cues and then +, - or ?, as in AB+.` : "");
    }
    read();
    return input;
  }

  function phaseRow(phase, at, phases) {
    const oninput = ({ target }) => (phase.repeats = Number(target.value));
    const repeats = h("input", { type: "number", min: 1, required: true, value: phase.repeats, oninput });
    const fields = [field(`Phase ${at + 1} trials`, trialsInput(phase)), field("Repeats", repeats)];
    return h("div.row", {}, fields, toggle("Shuffle", phase, "shuffle"), removal("Remove phase", phases, phase));
  }

  function groupBox(group, at) {
    const oninput = ({ target }) => (group.name = target.value.trim());
    const name = h("input", { value: group.name, required: true, autocomplete: "off", oninput });
    return h(
      "fieldset.card.stack",
      { "aria-label": `Group ${at + 1}` },
      h(
        "div.row",
        {},
        field("Group name", name),
        toggle("Granule layer", group, "granule"),
        removal("Remove group", groups, group),
      ),
      group.phases.map(phaseRow),
      h(
        "div.row",
        {},
        button("Add a phase", () => group.phases.push(newPhase())),
      ),
    );
  }

  const draw = () => fill(list, groups.map(groupBox));
  const addGroup = () => groups.push({ name: `group ${groups.length + 1}`, phases: [newPhase()], granule: false });
  const element = h(
    "div.stack.design",
    {},
    h("div", {}, h("h2", { "data-sets": "groups" }, "Groups"), h("p.muted", {}, SYNTAX)),
    list,
    h("div.row", {}, button("Add a group", addGroup)),
  );
  return {
    element,
    get value() {
      return groups.length ? JSON.stringify(groups) : "";
    },
    set value(text) {
      groups = JSON.parse(text || "[]");
      draw();
    },
  };
}

/** A preset fills the editor once it has run, and an edit makes the design the user's own. */
export function linkPreset(fields, run) {
  const [preset, editor] = [fields.get("preset").input, fields.get("groups").input];
  Object.assign(preset.options[0], { textContent: "Your own design", hidden: true });
  preset.value = JSON.stringify("blocking");
  preset.parentNode.querySelector("small").textContent = "A classic design to start from.";
  preset.addEventListener("input", () => (editor.value = ""));
  preset.addEventListener("change", run);
  editor.element.addEventListener("input", () => (preset.value = ""));
  return {
    body: (body) => (body.preset ? { ...body, groups: null } : body),
    ran({ groups }) {
      if (!editor.value) editor.value = JSON.stringify(groups.map(({ design }) => design));
    },
  };
}

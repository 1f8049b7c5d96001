// Fields, forms and dialogs.
import { fill, h } from "./dom.js";
import { failure } from "./parts.js";

let fields = 0;

/** `sets` is the API's name for what it sets, by which wording.js finds its label. */
export function field(label, control, hint, sets) {
  control.id = `field-${++fields}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  const help = hint && h("small", { id: `${control.id}-hint` }, hint);
  return h("div.field", {}, h("label", { for: control.id, "data-sets": sets }, label), control, help);
}

/** From [value, label] pairs. */
export const options = (pairs, chosen) =>
  pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label));

export const invalid = (message) => Object.assign(new Error(message), { code: "invalid_input" });

export function parsed(text, what) {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw invalid(`${what} must be JSON: ${error.message}`);
  }
}

/** Run `action` on submit, one at a time, and show in `output` why it failed. */
export function onSubmit(form, output, action) {
  const button = form.querySelector("button.primary");
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (button.ariaDisabled) return;
    // `disabled` would drop the keyboard's focus.
    button.ariaDisabled = "true";
    try {
      await action(event);
    } catch (error) {
      fill(output, failure(error));
    } finally {
      button.ariaDisabled = null;
    }
  });
  return form;
}

/** A function that gives a new signal each time, and aborts the one before. So does `signal`. */
export function superseding(signal) {
  let latest = null;
  return () => {
    latest?.abort();
    latest = new AbortController();
    return AbortSignal.any([signal, latest.signal]);
  };
}

/** A modal question. Resolves to whether it was accepted. */
export function ask(title, content, accept) {
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const buttons = h("div.row", {}, cancel, h("button.primary", { value: "yes" }, accept));
  const form = h("form.stack", { method: "dialog" }, h("h2", {}, title), content, buttons);
  const dialog = h("dialog.card", { "aria-label": title }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    }),
  );
}

// A bar for a file on its way to the service, and for the work on it there.
import { h } from "../dom.js";

/** `working` is said once the file has gone, until `show` says more. */
export function progressBar(working, cancel) {
  const [bar, text] = [h("progress", { "aria-label": "Progress" }), h("span", { role: "status" })];

  function show(stage, share) {
    text.textContent = share == null ? `${stage}…` : `${stage}… ${Math.floor(100 * share)}%`;
    if (share == null) bar.removeAttribute("value");
    else bar.value = share;
  }

  show("Sending", 0);
  const button = cancel && h("button", { type: "button", onclick: cancel }, "Cancel");
  return {
    element: h("div", {}, h("div.heading", {}, text, button), bar),
    show,
    sent: (share) => (share < 1 ? show("Sending", share) : show(working)),
  };
}

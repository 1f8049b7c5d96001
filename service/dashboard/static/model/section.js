// A folded part of a model's page, which asks the service for nothing until it is opened.
import { fill, h } from "../dom.js";
import { failure } from "../parts.js";

/** While it is open, `load(view)` brings `content` up to each view that `show` is given. */
export function section(title, content, load) {
  let view = null;
  const problem = h("div.stack");
  const body = h("div.stack", {}, content, problem);
  const element = h("details.card", { ontoggle: refresh }, h("summary", {}, title), body);
  const fail = (error) => fill(problem, failure(error));

  async function refresh() {
    if (element.open && view && !element.hidden) await load(view).then(() => fill(problem), fail);
  }

  return { element, refresh, fail, show: (latest) => ((view = latest), refresh()) };
}

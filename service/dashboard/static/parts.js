// The small pieces that pages are made of.
import { h } from "./dom.js";
import { words } from "./format.js";
import { forPeople } from "./wording.js";

export const heading = (title, below, ...actions) =>
  h("div.heading", {}, h("div", {}, h("h1", {}, title), below), actions.length > 0 && h("div.row", {}, actions));

export const loading = (text = "Loading…") => h("p.loading", { role: "status" }, text);

export const notice = (...content) => h("p.notice", {}, content);

export const warning = ({ code, detail }) =>
  h("p.notice.warning", {}, h("strong", {}, words(code)), " ", forPeople(detail));

/** Work that was called off has not failed, and gives nothing to show. */
export const failure = (error) =>
  error.name !== "AbortError" &&
  h("p.notice.error", { role: "alert" }, h("strong", {}, words(error.code ?? "error")), " ", forPeople(error.message));

export const empty = (title, text, ...rest) =>
  h("div.card.stack.empty", {}, h("h2", {}, title), h("p.muted", {}, text), rest);

export const tile = (name, value, note) =>
  h("div.card", {}, h("dt", {}, name), h("dd", {}, value), note && h("dd.muted", {}, note));

/** `columns` are [title, classes]. Each row's first cell is its heading. */
export function table(columns, rows) {
  const cell = (tag, scope, at, content) => h(tag, { scope, class: columns[at][1] }, content);
  const line = (row) => row.map((content, at) => (at ? cell("td", null, at, content) : cell("th", "row", 0, content)));
  return h(
    "table",
    {},
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        columns.map(([title], at) => cell("th", "col", at, title)),
      ),
    ),
    h(
      "tbody",
      {},
      rows.map((row) => h("tr", {}, line(row))),
    ),
  );
}

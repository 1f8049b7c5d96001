// A table that sorts by the column whose heading is pressed.
import { fill, h } from "./dom.js";
import { number } from "./format.js";
import { table } from "./parts.js";

const byName = new Intl.Collator("en", { numeric: true }).compare;

/** `show` takes columns as [title, values]: names first, and then numbers. The order lasts through it. */
export function sortableTable() {
  let [columns, by, direction] = [[], null, 1];
  const element = h("div.scroll.compact.tall");

  function sort(at) {
    direction = at === by ? -direction : at ? -1 : 1;
    by = at;
    draw(at);
  }

  function draw(focus = [...element.querySelectorAll("button")].indexOf(document.activeElement)) {
    const rows = columns[0][1].map((_, row) => columns.map(([, values]) => values[row]));
    if (by !== null) rows.sort((a, b) => direction * (by ? a[by] - b[by] : byName(a[0], b[0])));
    const buttons = columns.map(([title], at) => h("button.quiet", { onclick: () => sort(at) }, String(title)));
    const head = buttons.map((button, at) => [button, at ? "number" : null]);
    fill(
      element,
      table(
        head,
        rows.map((row) => row.map((cell) => number(cell))),
      ),
    );
    if (by !== null) buttons[by].parentNode.ariaSort = direction > 0 ? "ascending" : "descending";
    buttons[focus]?.focus({ preventScroll: true });
  }

  function show(latest) {
    columns = latest;
    if (by >= columns.length) by = null;
    draw();
  }

  return { element, show };
}

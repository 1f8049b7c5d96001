// The columns of a file as `inspect` found them: which is the target, and how each of the others is read.
import { fill, h } from "../dom.js";
import { counted, number } from "../format.js";
import { field, options } from "../forms.js";
import { table, warning } from "../parts.js";

const KINDS = [
  ["number", "Number"],
  ["category", "Category"],
  ["text", "Text"],
  ["tags", "Tags"],
  ["date", "Date"],
  ["date_dmy", "Date, day first"],
  ["date_mdy", "Date, month first"],
  ["time", "Time of day"],
  ["ignored", "Leave out"],
];

function kindChoice({ name, kind }) {
  const listed = KINDS.some(([each]) => each === kind);
  const pairs = listed ? KINDS : [[kind ?? "", kind ?? "Choose…"], ...KINDS];
  return h("select", { "aria-label": `Read ${name} as` }, options(pairs, kind ?? ""));
}

/** `picked` is told of the target's column. Choices last through `show` for columns that are found as before. */
export function columnChoices(picked) {
  let [rows, found] = [[], null];
  const target = h("select", { onchange: () => ((wanted = target.value), update()) });
  let wanted = null;
  const targetField = field("Target", target, "The column to predict.", "target");
  const element = h("div.stack");
  const inputs = () => rows.filter((_, at) => at !== target.selectedIndex);

  function update() {
    const readAs = h("span", { "data-sets": "kinds features" }, "Read as");
    const lines = inputs().map(({ column, choice, notes }) => [
      column.name,
      choice,
      [h("span.muted", {}, column.examples.join(" · ")), notes],
      column.missing ? number(column.missing) : "",
    ]);
    const head = [["Column"], [readAs], ["Values", "optional"], ["Missing", "number optional"]];
    const unlisted = found.n_columns > rows.length ? `, of which ${number(rows.length)} are listed` : "";
    fill(
      element,
      h("p.muted", {}, `${counted(found.n_samples, "row")} and ${counted(found.n_columns, "column")}${unlisted}.`),
      lines.length > 0 && h("div.scroll.compact.tall", {}, table(head, lines)),
    );
    // The advice names the table's heading, which has to be on the page first.
    for (const { column, choice, notes } of rows) {
      choice.onchange = () => fill(notes, choice.value === (column.kind ?? "") && column.warnings.map(warning));
      choice.onchange();
    }
    picked(found.target ?? rows[target.selectedIndex].column);
  }

  return {
    targetField,
    element,
    show(inspected) {
      found = inspected;
      const earlier = new Map(rows.map((row) => [`${row.column.kind} ${row.column.name}`, row.choice]));
      rows = found.columns.map((column) => ({
        column,
        choice: earlier.get(`${column.kind} ${column.name}`) ?? kindChoice(column),
        notes: h("div.stack"),
      }));
      // The target may be settled already: rows that are not a table bring their own.
      const names = found.target ? [] : found.columns.map(({ name }) => name);
      const pairs = names.map((name) => [name, name]);
      fill(target, options(pairs, names.includes(wanted) ? wanted : names.at(-1)));
      targetField.hidden = !names.length;
      update();
    },
    /** The query and the spec's `kinds` that say what has been changed. */
    read() {
      const changed = inputs().flatMap(({ column: { name, kind }, choice: { value } }) =>
        value && value !== kind ? [[name, value]] : [],
      );
      const ignore = changed.filter(([, kind]) => kind === "ignored").map(([name]) => name);
      return {
        query: { target: found.target ? found.target.name : target.value, ignore },
        kinds: Object.fromEntries(changed.filter(([, kind]) => kind !== "ignored")),
      };
    },
  };
}

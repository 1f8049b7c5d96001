// A linear model's weights, in a table that sorts by any of its columns.
import { get, modelPath } from "../api.js";
import { fill, h } from "../dom.js";
import { columns, outputName } from "../figures/marks.js";
import { number } from "../format.js";
import { sortableTable } from "../sortable.js";
import { section } from "./section.js";

const MAX_TERMS = 1000;

export function weightsTable(id, signal) {
  const [note, { element, show }] = [h("p.muted"), sortableTable()];
  const part = section("Table of weights", [note, element], async ({ summary }) => {
    const found = await get(`${modelPath(id)}/weights`, { top: MAX_TERMS, std_errors: true }, signal);
    const names = Object.keys(found.weights);
    const listed = ({ bias, weights }) => columns([bias, ...names.map((name) => weights[name])]);
    const [values, errors] = [listed(found), found.std_errors && listed(found.std_errors)];
    const titled = values.map((cells, k) => [
      values.length > 1 ? outputName(summary, k, values.length) : "Weight",
      cells,
    ]);
    if (errors && values.length === 1) titled.push(["Standard error", errors[0]]);
    if (found.importance) titled.push(["Importance", [null, ...names.map((name) => found.importance[name])]]);
    show([["Term", ["(bias)", ...names]], ...titled]);
    const outputs = [found.bias].flat().length;
    const remarks = [
      "In the units sent.",
      names.length === MAX_TERMS && `The ${number(MAX_TERMS)} most important of ${number(summary.n_terms)} terms.`,
      outputs > values.length && `The first ${values.length} of ${outputs} outputs.`,
    ];
    fill(note, remarks.filter(Boolean).join(" "));
  });
  return {
    element: part.element,
    show(view) {
      part.element.hidden = !Object.keys(view.weights.weights).length;
      return part.show(view);
    },
  };
}

// What a model makes of its columns: how much each matters, and how the score moves with one of them.
import { fill, h } from "../dom.js";
import { number, scoreName } from "../format.js";
import { field, options } from "../forms.js";
import { MAX_NAMES, byName, labelled } from "./by-name.js";
import { axis, columns, diverging, line, namedAxis, outputName, text } from "./marks.js";

const CYCLES = { day: "hour of the day", week: "day of the week, from Monday", year: "day of the year" };

export function importance(view) {
  const { effects = [], n_columns: count } = view.effects ?? {};
  if (effects.length < 2) return null;
  const shown = effects.slice(0, MAX_NAMES);
  const names = shown.map(({ column }) => column);
  const some = count > shown.length ? ` The first ${shown.length} of ${number(count)}.` : "";
  const bars = {
    type: "bar",
    orientation: "h",
    x: shown.map((each) => each.importance),
    y: names.map((_, at) => at),
    customdata: names.map((name) => text(name, 80)),
    hovertemplate: "%{customdata}<br>%{x:.4~g}<extra></extra>",
  };
  return {
    title: "Importance",
    note: `How far each column typically moves the score.${some}`,
    rows: names.length,
    draw: (c) => ({
      data: [{ ...bars, marker: { color: c.series(0) } }],
      layout: {
        xaxis: axis("Standard deviation of its effect"),
        yaxis: namedAxis(names, c, { autorange: "reversed" }),
      },
    }),
  };
}

function curve(summary, title, { x, effect }) {
  const series = columns(effect);
  const outputs = [effect[0]].flat().length;
  const hover = (name) =>
    typeof x[0] === "string" && { hovertemplate: `${text(name)}<br>%{x}, %{y:.4~g}<extra></extra>` };
  const trace = (c, y, k, name = outputName(summary, k, series.length)) =>
    line(name, x, y, c.series(k), {}, hover(name));
  return {
    note: outputs > series.length ? `Only the first ${series.length} of ${outputs} classes or outputs are drawn.` : "",
    rows: 10 + 0.8 * series.length,
    draw: (c) => ({
      data: series.map((y, k) => trace(c, y, k)),
      layout: { xaxis: axis(title), yaxis: axis("Effect", { zeroline: true }), uirevision: title },
    }),
  };
}

function levels(summary, byLevel) {
  const size = (value) => Math.max(...[value].flat().map(Math.abs));
  const all = Object.entries(byLevel).sort((a, b) => size(b[1]) - size(a[1]));
  const shown = all.slice(0, MAX_NAMES).sort((a, b) => [b[1]].flat()[0] - [a[1]].flat()[0]);
  const series = columns(shown.map(([, value]) => value)).map((values, k, { length }) => ({
    name: outputName(summary, k, length),
    values,
    labels: labelled(values),
  }));
  const notes = [all.length > shown.length && `The ${shown.length} strongest.`];
  return byName({
    names: shown.map(([name]) => name),
    series,
    outputs: [all[0][1]].flat().length,
    unit: "Effect",
    notes,
  });
}

function pair(summary, { columns: [first, second], x, y, effect }) {
  const several = Array.isArray(effect[0][0]);
  const named = (values) => values.map((value) => number(value));
  const heatmap = {
    type: "heatmap",
    z: y.map((_, j) => x.map((_, i) => [effect[i][j]].flat()[0])),
    zmid: 0,
    colorbar: { thickness: 10, outlinewidth: 0, exponentformat: "e" },
    hovertemplate: "%{z:.4~g}<extra></extra>",
  };
  return {
    note: `This is what the two add beyond their own effects${several ? `, for ${outputName(summary, 0, effect[0][0].length)}` : ""}.`,
    draw: (c) => ({
      data: [{ ...heatmap, colorscale: diverging(c) }],
      layout: {
        xaxis: namedAxis(named(x), c, axis(first)),
        yaxis: namedAxis(named(y), c, axis(second)),
        uirevision: null,
      },
    }),
  };
}

/** Each thing that can be drawn, by its label. A date has a trend and its cycles, and any column may have gaps. */
function offered({ summary, effects }) {
  const of = ({ column, curve: own, cycles, levels: byLevel }) => [
    own && [column, () => curve(summary, column, own)],
    ...Object.entries(cycles ?? {}).map(([cycle, each]) => {
      const label = `${column}, by ${CYCLES[cycle]}`;
      return [label, () => curve(summary, label, each)];
    }),
    Object.keys(byLevel ?? {}).length > 0 && [
      own || cycles ? `${column}, where missing` : column,
      () => levels(summary, byLevel),
    ],
  ];
  const pairs = (effects?.pairs ?? []).filter(({ effect }) => effect);
  const together = pairs.map((each) => [each.columns.join(" × "), () => pair(summary, each)]);
  return new Map([...(effects?.effects ?? []).flatMap(of).filter(Boolean), ...together]);
}

/** Makes the figure, which stays on the column that is picked. `redraw` is called when another is. */
export function effectFigure(redraw) {
  let picked = null;
  const select = h("select", { onchange: () => ((picked = select.value), redraw()) });
  const control = field("Column", select);
  return (view) => {
    const figures = offered(view);
    // Over one input, the model's whole curve is drawn already.
    if (!figures.size || view.grid?.axes.length === 1) return null;
    const labels = [...figures.keys()];
    // An open list is not rebuilt under the pointer as the model learns.
    if (document.activeElement !== select || !figures.has(select.value))
      fill(
        select,
        options(
          labels.map((label) => [label, label]),
          picked,
        ),
      );
    const figure = figures.get(select.value)();
    const note = `What it adds to ${scoreName(view.summary)}. ${figure.note}`;
    return { ...figure, title: "Effect of a column", note, control };
  };
}

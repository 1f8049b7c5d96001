// Collects a model's view for report.js. standalone.py makes the same one, and a test holds the two equal.
import { call, get, modelPath } from "./api.js";
import { isReadOnly } from "./token.js";

/** A read-only token, or a grid that the model refuses, costs a figure and not the page. */
const optional = (reply) => reply.catch((error) => ([403, 422].includes(error.status) ? null : Promise.reject(error)));

function axis(values, count) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const margin = 0.05 * (high - low || Math.abs(high) || 1);
  return Array.from({ length: count }, (_, at) => low - margin + ((high - low + 2 * margin) * at) / (count - 1));
}

export async function gather(id, signal) {
  const path = modelPath(id);
  const summary = await get(path, {}, signal);
  const [trace, weights, sample] = await Promise.all([
    get(`${path}/trace`, {}, signal),
    // One more than is drawn, which tells whether there are others.
    get(`${path}/weights`, { top: 17, std_errors: true }, signal),
    isReadOnly() ? null : optional(get(`${path}/sample`, {}, signal)),
  ]);
  const view = { summary, trace, weights, sample };
  if (!sample?.X.length || sample.features.some((name) => summary.features[name] !== "number")) return view;

  function ask(part, points, query) {
    const X = points.map((point) => Object.fromEntries(sample.features.map((name, at) => [name, point[at]])));
    return optional(call("POST", path + part, { json: { X }, query, signal }));
  }

  async function over(part, counts, query) {
    const axes = sample.features.map((_, at, all) =>
      axis(
        sample.X.map((row) => row[at]),
        counts[all.length - 1],
      ),
    );
    const points = axes.reduce((rows, values) => rows.flatMap((row) => values.map((value) => [...row, value])), [[]]);
    const reply = await ask(part, points, query);
    return reply && { axes, ...reply };
  }

  const banded = !summary.classes && sample.features.length === 1;
  const [grid, scored, basis] = await Promise.all([
    over("/predict", [200, 60], banded ? { interval: 0.95 } : {}),
    summary.spec.algorithm === "svm" ? ask("/predict", sample.X) : undefined,
    summary.spec.basis ? over("/terms", [200, 30], { limit: 24 }) : undefined,
  ]);
  return { ...view, grid, scored, basis };
}

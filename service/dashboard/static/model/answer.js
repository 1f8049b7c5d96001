// The reply to a tried prediction.
import { h } from "../dom.js";
import { digitsWithin, number, percent } from "../format.js";
import { table, tile, warning } from "../parts.js";

const MAX_CLASSES = 8;

function quantity({ predictions, lower, upper }) {
  const [values, lows, highs] = [predictions[0], lower?.[0], upper?.[0]].map((each) => [each].flat());
  const write = (each) => each.map((value, k) => number(value, digitsWithin(values[k], lows[k], highs[k]))).join(", ");
  const interval = lows[0] != null && `95% interval: ${write(lows)} to ${write(highs)}`;
  return h("dl.tiles", {}, tile("Prediction", write(values), interval));
}

function label({ predictions: [prediction], classes, scores, probabilities }) {
  const values = probabilities?.[0] ?? [scores[0]].flat();
  const shown = (note) => h("dl.tiles", {}, tile("Prediction", String(prediction ?? "–"), note));
  if (values.length !== classes.length) return shown(`Score ${number(values)}`);
  const ranked = classes.map((name, k) => [name, values[k]]).sort((a, b) => b[1] - a[1]);
  const [title, write] = probabilities ? ["Probability", percent] : ["Score", number];
  const rows = ranked.slice(0, MAX_CLASSES).map(([name, value]) => [String(name), write(value)]);
  const cut = ranked.length > rows.length && `The ${rows.length} likeliest of ${number(ranked.length)} classes follow`;
  return [shown(cut), table([["Class"], [title, "number"]], rows)];
}

export const answer = (reply) => [reply.classes ? label(reply) : quantity(reply), reply.warnings?.map(warning)];

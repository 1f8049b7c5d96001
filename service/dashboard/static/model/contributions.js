// What each column added to a tried prediction's score.
import { h } from "../dom.js";
import { digitsWithin, number, scoreName } from "../format.js";
import { table } from "../parts.js";

const MAX_COLUMNS = 12;
const COLUMNS = [["Column"], ["Adds", "number"], ["", "optional"]];

function bar(share) {
  const element = h(share < 0 ? "div.share.lowers" : "div.share");
  element.style.setProperty("--share", Math.abs(share));
  return element;
}

export function contributions({ contributions: rows, baseline, classes, predictions }, summary) {
  if (!rows || !Object.keys(rows[0]).length) return null;
  // Of several outputs, the predicted class's or else the first.
  const [several, k] = [Array.isArray(baseline), Math.max(0, classes?.indexOf(predictions[0]) ?? 0)];
  const own = (value) => (several ? value[k] : value);
  const all = Object.entries(rows[0])
    .map(([name, value]) => [name, own(value)])
    .sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const sum = (some) => some.reduce((total, [, value]) => total + value, 0);
  const rest = all.slice(MAX_COLUMNS);
  const shown = [...all.slice(0, MAX_COLUMNS), ...(rest.length ? [[`${number(rest.length)} others`, sum(rest)]] : [])];
  const peak = Math.max(...shown.map(([, value]) => Math.abs(value)));
  const whole = (value) => number(value, digitsWithin(value, 0, peak / 10));
  const lines = [
    ["A usual row", whole(own(baseline)), ""],
    ...shown.map(([name, value]) => [name, (value > 0 ? "+" : "") + number(value), bar(value / (peak || 1))]),
    ["This row", whole(own(baseline) + sum(all)), ""],
  ];
  const whose = several ? ` of ${(classes ?? summary.target)[k] ?? "the first output"}` : "";
  const note = h("p.muted", {}, `What each column adds to ${scoreName(summary)}${whose}.`);
  return h("div.contributions.compact", {}, note, table(COLUMNS, lines));
}

// The fields that make a new model's name and spec. Those of `ofRows` are of no use to a challenger.
import { h } from "../dom.js";
import { ALGORITHMS } from "../format.js";
import { field, options, parsed } from "../forms.js";

const BASES = [
  ["auto", "Learned"],
  ["", "None"],
  ..."rbf polynomial fourier random granule cmac".split(" ").map((type) => [type, type]),
];

const GROWING = ["linear_regression", "logistic_regression", "svm"];

export function nameField(file) {
  const stem = file.name
    .replace(/\..*/, "")
    .replaceAll(/[^\w-]+/g, "-")
    .replace(/^-+/, "")
    .slice(0, 100);
  const name = h("input", { value: stem || "model", required: true, pattern: String.raw`\w[\w.:\-]{0,127}` });
  return [field("Model name", name, "Letters, digits and _ . : -", "id"), name];
}

const numberOrWord = (text) => (Number.isFinite(Number(text)) ? Number(text) : text);

export function specFields() {
  const algorithm = h("select", {}, options(Object.entries(ALGORITHMS)));
  const why = h("span");
  const basis = h("select", {}, options(BASES));
  const missing = h("input", { placeholder: "-200, unknown", autocomplete: "off" });
  const penalty = h("input", { placeholder: "Default", autocomplete: "off" });
  const positive = h("input", { placeholder: "The later of two", autocomplete: "off" });
  const folds = h("input", { type: "number", min: 2, placeholder: "None" });
  const others = h("textarea", { rows: 2, placeholder: '{"max_iter": 500}' });
  const tuning = [
    field("Penalty", penalty, "A number that shrinks the weights, or auto.", "l2"),
    field("Other spec fields", others, "A JSON object."),
  ];
  const ofRows = [
    field("Missing values", missing, "Values that mean missing, with commas between.", "missing"),
    field("Positive class", positive, "The class that precision, recall and thresholds are about.", "positive"),
    field("Folds", folds, "Fits this many times more, for scores on held-out rows.", "cv"),
  ];
  let [suggested, picked] = [null, "auto"];
  basis.addEventListener("change", () => (picked = basis.value));
  algorithm.addEventListener("change", offerBases);

  function offerBases() {
    basis.options[0].disabled = !GROWING.includes(algorithm.value);
    basis.value = picked === "auto" && basis.options[0].disabled ? "" : picked;
  }

  return {
    main: [
      field("Algorithm", algorithm, why, "algorithm"),
      field(
        "Basis",
        basis,
        "A learned one finds curves and interactions, and is compared with the plain model.",
        "basis",
      ),
    ],
    ofRows,
    tuning,
    /** From `inspect`'s view of the target. The user's own choice stands while the suggestion is the same. */
    suggest(target) {
      if (target.algorithm !== suggested) algorithm.value = suggested = target.algorithm;
      offerBases();
      if (target.reason)
        why.textContent = `${ALGORITHMS[target.algorithm]} suits ${target.name ?? "the target"}: ${target.reason}.`;
    },
    query: () => ({ cv: folds.value || null }),
    read(kinds) {
      const codes = missing.value.split(",").flatMap((code) => code.trim() || []);
      return {
        algorithm: algorithm.value,
        ...(basis.value && { basis: { type: basis.value } }),
        ...(Object.keys(kinds).length > 0 && { kinds }),
        ...(codes.length > 0 && { missing: codes.map(numberOrWord) }),
        ...(penalty.value.trim() && { l2: numberOrWord(penalty.value.trim()) }),
        ...(positive.value.trim() && { positive: positive.value.trim() }),
        ...parsed(others.value.trim() || "{}", "The other spec fields"),
      };
    },
  };
}

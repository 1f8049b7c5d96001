// Numbers and names, for people.

export function number(value, digits = 4) {
  if (value == null) return "–";
  if (Array.isArray(value)) return value.map((each) => number(each)).join(", ");
  if (typeof value !== "number") return String(value);
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e12)) return value.toExponential(digits > 4 ? digits - 1 : 2);
  const whole = size >= 10 ** (digits - 1);
  return value.toLocaleString("en", whole ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits });
}

/** The significant digits at which a value shows two digits of its interval's width. Past 12 they are rounding. */
export function digitsWithin(value, lower, upper) {
  if (lower == null || !value) return 7;
  const place = (size) => Math.floor(Math.log10(Math.abs(size)));
  return Math.max(4, Math.min(12, place(value) - place(upper - lower) + 2));
}

export const percent = (value) => (value == null ? "–" : `${(100 * value).toFixed(1)}%`);

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** "not_converged" as "Not converged". */
export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll(/[_-]/g, " ");

export const ALGORITHMS = {
  linear_regression: "Linear regression",
  logistic_regression: "Logistic regression",
  svm: "Support vector machine",
  perceptron: "Perceptron",
  gaussian_bayes: "Gaussian Bayes",
  rescorla_wagner: "Rescorla–Wagner",
};

/** What a model's score is, on which effects and contributions add up. */
export function scoreName({ link, classes }) {
  if (!classes) return link === "log" ? "the logarithm of the prediction" : "the prediction";
  if (classes.length !== 2) return "the score";
  return `the ${link === "logit" ? "log-odds" : "score"} of “${classes[1]}”`;
}

// Numbers and names, for people.

export function number(value) {
  if (value == null) return "–";
  if (Array.isArray(value)) return value.map(number).join(", ");
  if (typeof value !== "number") return String(value);
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e12)) return value.toExponential(2);
  return value.toLocaleString("en", size >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 });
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

/** The metrics to show: of the rows learned since the last fit if there are any, and else of that fit. */
export const shownMetrics = ({ metrics }) => (metrics.n || !metrics.fit ? metrics : metrics.fit);

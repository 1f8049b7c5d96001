// The three textbook rules, each a real model in the service.
import { call } from "../api.js";
import { removeScratch, scratchModel } from "../scratch.js";

export const RULES = [
  { name: "Perceptron", series: 2, spec: { algorithm: "perceptron", learning_rate: 0.1 } },
  { name: "Pegasos", series: 3, margins: true, spec: { algorithm: "svm", rule: "pegasos", l2: 0.05 } },
  { name: "Logistic", series: 4, spec: { algorithm: "logistic_regression", rule: "sgd", learning_rate: 0.5 } },
];

export class Learners {
  #paths = [];
  /** For each rule, [bias, w1, w2]. */
  weights = RULES.map(() => [0, 0, 0]);

  /** The models are made at the first step, so merely looking at the page writes nothing. */
  async learn(point) {
    for (const { spec } of RULES.slice(this.#paths.length)) {
      this.#paths.push(await scratchModel("playground", { ...spec, classes: [-1, 1], keep_sample: false }));
    }
    const request = { json: point, query: { include: "weights" } };
    const replies = await Promise.all(this.#paths.map((path) => call("POST", `${path}/learn`, request)));
    this.weights = replies.map(({ bias, weights }) => [bias, weights.x1, weights.x2]);
  }

  /** For each rule, how many points are not on their own side. */
  wrong(points) {
    return this.weights.map(([b, w1, w2]) => points.filter(({ x, y }) => y * (b + w1 * x[0] + w2 * x[1]) <= 0).length);
  }

  forget() {
    return removeScratch(this.#paths);
  }
}

// The three textbook rules, each a real model in the service.
import { call, modelPath } from "../api.js";
import { removeScratch, scratchModel } from "../scratch.js";

export const RULES = [
  { name: "Perceptron", series: 2, spec: { algorithm: "perceptron", learning_rate: 0.1 } },
  { name: "Pegasos", series: 3, margins: true, spec: { algorithm: "svm", rule: "pegasos" } },
  { name: "Logistic", series: 4, spec: { algorithm: "logistic_regression", rule: "sgd", learning_rate: 0.5 } },
];

/** Pegasos' l2 to start with: small enough to leave no point of the preset Separable on the wrong side. */
export const PENALTY = 0.01;

export class Learners {
  #ids = [];
  /** For each rule, [bias, w1, w2]. */
  weights = RULES.map(() => [0, 0, 0]);

  constructor(penalty) {
    this.penalty = penalty;
  }

  /** The models are made at the first step, so merely looking at the page writes nothing. */
  async learn(point) {
    for (const { spec, margins } of RULES.slice(this.#ids.length)) {
      const shared = { classes: [-1, 1], keep_sample: false };
      this.#ids.push(await scratchModel("playground", { ...spec, ...(margins && { l2: this.penalty }), ...shared }));
    }
    const request = { json: point, query: { include: "weights" } };
    const replies = await Promise.all(this.#ids.map((id) => call("POST", `${modelPath(id)}/learn`, request)));
    this.weights = replies.map(({ bias, weights }) => [bias, weights.x1, weights.x2]);
  }

  /** For each rule, how many points are not on their own side. */
  wrong(points) {
    return this.weights.map(([b, w1, w2]) => points.filter(({ x, y }) => y * (b + w1 * x[0] + w2 * x[1]) <= 0).length);
  }

  forget() {
    return removeScratch(this.#ids);
  }
}

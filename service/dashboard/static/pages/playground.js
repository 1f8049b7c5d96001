// Place points of two classes, and watch three rules move their boundaries one point at a time.
import { fill, h } from "../dom.js";
import { pause } from "../events.js";
import { axis, counting, line } from "../figures/marks.js";
import { counted } from "../format.js";
import { field, options } from "../forms.js";
import { failure, heading, table } from "../parts.js";
import { showFigures } from "../plot.js";
import { board } from "../playground/board.js";
import { Learners, PENALTY, RULES } from "../playground/learners.js";
import { PRESETS } from "../playground/points.js";

const NEAR = 0.04;
const PENALTIES = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1];
const MAX_STEPS = 2000;
const COLUMNS = [["Rule"], ["Bias", "number"], ["w₁", "number"], ["w₂", "number"], ["Wrong", "number"]];

function ruleName({ name, series }) {
  const swatch = h("span.swatch");
  swatch.style.setProperty("--colour", `var(--series-${series})`);
  return [swatch, name];
}

const mistakes = (history) => ({
  title: "Points on the wrong side",
  draw: (c) => ({
    data: RULES.map(({ name, series }, k) =>
      line(
        name,
        counting(history, 0),
        history.map((wrong) => wrong[k]),
        c.series(series),
        { shape: "hv" },
      ),
    ),
    layout: {
      xaxis: axis("Step", { range: [0, Math.max(20, history.length)] }),
      yaxis: { rangemode: "tozero" },
      showlegend: false,
    },
  }),
});

export function playgroundPage(root, { signal }) {
  let [points, learners, history, current] = [PRESETS.Separable(), new Learners(PENALTY), [], null];
  let playing = null;
  let queue = Promise.resolve();
  const [problem, scores, chart, status] = [h("div.stack"), h("div.scroll.compact"), h("div.stack"), h("p.muted")];
  const { element, show } = board(touched);
  const preset = h(
    "select",
    { onchange: () => restart(PRESETS[preset.value]()) },
    options(Object.keys(PRESETS).map((name) => [name, name])),
    // Shown once a point is placed or removed, so that the same preset can be chosen again.
    h("option", { value: "", hidden: true }, "Your own points"),
  );
  const penalties = options(
    PENALTIES.map((value) => [value, String(value)]),
    PENALTY,
  );
  const penalty = h("select", { onchange: () => restart() }, penalties);
  const speed = h("input", { type: "range", min: 1, max: 20, value: 5 });
  const radios = [-1, 1].map((value) => h("input", { type: "radio", name: "class", value, checked: value < 0 }));
  const play = h("button.primary", { onclick: () => (playing ? stop() : run()) }, "Play");
  const once = h("button", { onclick: () => inTurn(step) }, "Step");

  function update() {
    const wrong = learners.wrong(points);
    show(points, learners.weights, current);
    fill(
      scores,
      table(
        COLUMNS,
        RULES.map((rule, k) => [ruleName(rule), ...learners.weights[k].map((w) => w.toFixed(2)), wrong[k]]),
      ),
    );
    showFigures(chart, [mistakes(history.length ? history : [wrong])]);
    status.textContent = `${counted(points.length, "point")}, ${counted(Math.max(0, history.length - 1), "step")}`;
    play.disabled = once.disabled = !points.length;
  }

  /** Steps and restarts never overlap. */
  function inTurn(action) {
    queue = queue.then(async () => {
      if (signal.aborted) return stop();
      try {
        await action();
        fill(problem);
      } catch (error) {
        stop();
        fill(problem, failure(error));
      }
      // A step that was under way when the page was left may have made models since.
      if (signal.aborted) await learners.forget();
      else update();
    });
    return queue;
  }

  async function step() {
    if (!points.length) return stop();
    if (!history.length) history.push(learners.wrong(points));
    current = points[(points.indexOf(current) + 1) % points.length];
    await learners.learn(current);
    history.push(learners.wrong(points));
    if (history.length % MAX_STEPS === 1) stop();
  }

  async function run() {
    const own = (playing = Symbol());
    play.textContent = "Pause";
    while (playing === own) await Promise.all([inTurn(step), pause(1000 / speed.value)]);
  }

  function stop() {
    playing = null;
    play.textContent = "Play";
  }

  function restart(next) {
    stop();
    inTurn(async () => {
      await learners.forget();
      [points, learners, history, current] = [next ?? points, new Learners(Number(penalty.value)), [], null];
    });
  }

  function touched(x, shifted) {
    const near = points.findIndex((point) => Math.hypot(point.x[0] - x[0], point.x[1] - x[1]) < NEAR);
    if (near >= 0) points.splice(near, 1);
    else points.push({ x, y: radios[1].checked === shifted ? -1 : 1 });
    preset.value = "";
    update();
  }

  const classes = [
    h("label.choice", {}, radios[0], h("span.negative", { "aria-hidden": "true" }, "●"), "Class −1"),
    h("label.choice", {}, radios[1], h("span.positive", { "aria-hidden": "true" }, "■"), "Class +1"),
  ];
  const help = "Click to place a point or remove one; Shift gives the other class. By keyboard: arrows and Enter.";
  const buttons = h("div.row", {}, play, once, h("button", { onclick: () => restart() }, "Reset weights"));
  const settings = h(
    "div.fields",
    {},
    field("Start from", preset),
    field("Speed", speed),
    field("Pegasos' penalty", penalty, "A larger one widens the margin, and allows more mistakes.", "l2"),
  );
  fill(
    root,
    heading(
      "Playground",
      h("p", {}, "Each step sends the ringed point to three real models. They are deleted when you leave."),
    ),
    problem,
    h(
      "div.pair.playground",
      {},
      h(
        "div.card.stack",
        {},
        h("div.row", { role: "radiogroup", "aria-label": "Class to place" }, classes),
        element,
        h("p.muted", {}, help),
      ),
      h("div.stack", {}, h("div.card.stack", {}, h("div.heading", {}, buttons, status), settings, scores), chart),
    ),
  );
  update();
}

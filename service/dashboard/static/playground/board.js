// The square on which points are placed, by pointer or keyboard, and boundaries are drawn.
import { fill, svg } from "../dom.js";
import { RULES } from "./learners.js";

const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const STEP = 0.05;
const RADIUS = 0.024;

const segment = (kind, x1, y1, x2, y2) => svg("line", { class: kind, x1, y1, x2, y2 });

function mark({ x: [cx, cy], y }) {
  if (y < 0) return svg("circle", { class: "point negative", cx, cy, r: RADIUS });
  const side = 1.8 * RADIUS;
  return svg("rect", { class: "point positive", x: cx - side / 2, y: cy - side / 2, width: side, height: side });
}

/** The line b + w·x = level, from its point nearest the origin to well past the square. */
function level([b, w1, w2], value, kind) {
  const length = Math.hypot(w1, w2);
  const [n1, n2, distance] = [w1 / length, w2 / length, (value - b) / length];
  const [x1, x2] = [n1 * distance, n2 * distance];
  return Math.abs(distance) < 2 && segment(kind, x1 - 2 * n2, x2 + 2 * n1, x1 + 2 * n2, x2 - 2 * n1);
}

function boundary(weights, at) {
  const margins = RULES[at].margins && [-1, 1].map((value) => level(weights, value, "margin"));
  const group = svg("g", {}, level(weights, 0, "boundary"), margins);
  group.style.setProperty("--colour", `var(--series-${RULES[at].series})`);
  return group;
}

/** `touched([x1, x2], shifted)` is told of each click, and of Enter at the cursor. */
export function board(touched) {
  let cursor = [0, 0];
  const grid = [-0.75, -0.5, -0.25, 0.25, 0.5, 0.75, 0].map((at) => [
    segment(at ? "grid" : "axis", at, -1, at, 1),
    segment(at ? "grid" : "axis", -1, at, 1, at),
  ]);
  const [drawing, cross] = [svg("g"), svg("path", { class: "cursor", d: "M-.05 0h.1M0-.05v.1" })];
  const plane = svg("g", { transform: "scale(1 -1)" }, grid, drawing, cross);

  function onclick(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(plane.getScreenCTM().inverse());
    touched([x, y], event.shiftKey);
  }

  function onkeydown(event) {
    const move = MOVES[event.key];
    if (!move && event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    if (!move) return touched(cursor, event.shiftKey);
    cursor = cursor.map((value, at) => Math.max(STEP - 1, Math.min(1 - STEP, value + STEP * move[at])));
    cross.setAttribute("transform", `translate(${cursor})`);
  }

  const label = "Board. Arrow keys move the cursor, and Enter places or removes a point.";
  const attributes = { class: "board", viewBox: "-1 -1 2 2", tabindex: 0, role: "application", "aria-label": label };
  return {
    element: svg("svg", { ...attributes, onclick, onkeydown }, plane),
    show(points, weights, current) {
      const ring =
        points.includes(current) &&
        svg("circle", { class: "current", cx: current.x[0], cy: current.x[1], r: 2 * RADIUS });
      fill(drawing, weights.map(boundary), points.map(mark), ring);
    },
  };
}

// Draws figures. A figure is {title, note, rows, control, draw}, where draw(colours) gives plotly's {data, layout}.
// `rows` counts the lines of text that must fit one above the other, where those may be many. `control` is an element.
import { fill, h } from "./dom.js";
import { MAX_SERIES } from "./figures/marks.js";

const NARROW = 420;
const CONFIG = { displayModeBar: false, typesetMath: false, showTips: false };

function colours() {
  const probe = document.body.appendChild(h("span"));
  const read = (name) => {
    probe.style.color = `var(--${name})`;
    return getComputedStyle(probe).color;
  };
  const found = Object.fromEntries(["text", "muted", "line", "edge", "card", "bad"].map((name) => [name, read(name)]));
  const series = Array.from({ length: MAX_SERIES }, (_, at) => read(`series-${at}`));
  probe.remove();
  return { ...found, series: (at) => series[at % series.length] };
}

function themed(layout, c) {
  const axis = {
    gridcolor: c.line,
    zerolinecolor: c.edge,
    zeroline: false,
    automargin: true,
    exponentformat: "e",
    title: { standoff: 8 },
  };
  const defaults = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: c.muted },
    paper_bgcolor: c.card,
    plot_bgcolor: c.card,
    margin: { l: 44, r: 12, t: 12, b: 40 },
    legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom" },
    hovermode: "closest",
    hoverlabel: { bgcolor: c.card, bordercolor: c.edge, font: { color: c.text } },
    // On a touch screen, dragging scrolls the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    xaxis: axis,
    yaxis: axis,
  };
  return { template: { layout: defaults }, uirevision: "kept", ...layout };
}

class Plot extends HTMLElement {
  #draw = null;
  #drawn = null;
  #sizes = new ResizeObserver(() => this.render());

  show(draw) {
    this.#draw = draw;
    if (this.childElementCount) this.render();
  }

  render() {
    if (!this.#draw || !this.clientWidth) return;
    const c = { ...colours(), narrow: this.clientWidth < NARROW };
    const { data, layout } = this.#draw(c);
    const size = { width: this.clientWidth, height: this.clientHeight };
    const canvas = this.firstChild ?? this.appendChild(h("div"));
    this.#drawn = Plotly.react(canvas, data, { ...themed(layout, c), ...size }, CONFIG);
  }

  connectedCallback() {
    this.#sizes.observe(this);
  }

  disconnectedCallback() {
    this.#sizes.disconnect();
    // Plotly goes on with a drawing after `react` returns, and throws if it is purged meanwhile.
    const canvas = this.firstChild;
    if (canvas) this.#drawn.finally(() => Plotly.purge(canvas));
    fill(this);
  }
}
customElements.define("vermis-plot", Plot);

const redraw = () => document.querySelectorAll("vermis-plot").forEach((plot) => plot.render());
addEventListener("themechange", redraw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);

/** Show figures as the cards of `container`. Those with the same titles as before are updated in place. */
export function showFigures(container, figuresOrNulls) {
  const figures = figuresOrNulls.filter(Boolean);
  const titles = figures.map(({ title }) => title);
  if (titles.join("\n") !== [...container.children].map((card) => card.dataset.title).join("\n")) {
    const caption = (title, control) => h("figcaption", {}, h("h2", {}, title), h("p.muted"), control);
    const plot = (title) => h("vermis-plot", { role: "img", "aria-label": title });
    fill(
      container,
      figures.map(({ title, control }) =>
        h("figure.card", { "data-title": title }, caption(title, control), plot(title)),
      ),
    );
  }
  figures.forEach(({ note, rows, draw }, at) => {
    container.children[at].style.setProperty("--rows", rows ?? 0);
    container.children[at].querySelector("p").textContent = note ?? "";
    container.children[at].lastChild.show(draw);
  });
  return container;
}

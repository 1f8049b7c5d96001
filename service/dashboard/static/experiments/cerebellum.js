// Patterns stored against the granule layer's size and wiring, beside Cover's bound.
import { number } from "../format.js";
import { chart } from "./chart.js";

const SWEEPS = [
  ["cells", "Granule cells", "More cells give the Purkinje cell more weights."],
  ["in_degree", "In-degree", "The mossy fibres that each granule cell sums."],
  ["coding_level", "Coding level", "The share of granule cells that fire."],
];

export function cerebellum(report) {
  const bare = report.without_granule_layer;

  function sweep([key, title, note]) {
    const points = report[`by_${key}`].toSorted((a, b) => a[key] - b[key]);
    const x = points.map((point) => point[key]);
    const lines = [
      { name: "Stored", x, y: points.map(({ patterns }) => patterns), series: 0, more: { mode: "lines+markers" } },
      { name: "Cover's bound", x, y: points.map((point) => point.cover_bound), series: 1, dash: "dash" },
      { name: "No granule layer", x, y: x.map(() => bare.patterns), dash: "dot" },
    ];
    return points.length > 0 && chart({ title, note, x: title, y: ["Patterns", { rangemode: "tozero" }], lines });
  }

  const [best] = SWEEPS.flatMap(([key]) => report[`by_${key}`]).sort((a, b) => b.patterns - a.patterns);
  const tiles = [
    ["Patterns without a granule layer", number(bare.patterns), `Cover's bound is ${bare.cover_bound}`],
    best && [
      "Most patterns with one",
      number(best.patterns),
      `on ${best.cells} cells, where the bound is ${best.cover_bound}`,
    ],
  ];
  return { tiles: tiles.filter(Boolean), figures: SWEEPS.map(sweep).filter(Boolean) };
}

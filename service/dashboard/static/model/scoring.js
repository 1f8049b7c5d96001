// Score a file: its predictions for download or, where it has the target, the model's metrics on it.
import { call, modelPath, send } from "../api.js";
import { fill, h } from "../dom.js";
import { confusion } from "../figures/errors.js";
import { calibration, thresholdFigure } from "../figures/thresholds.js";
import { DATA_FILES, download, dropZone } from "../files/drop.js";
import { progressBar } from "../files/progress.js";
import { readingFields } from "../files/reading.js";
import { counted } from "../format.js";
import { field, onSubmit, options, superseding } from "../forms.js";
import { failure, notice, warning } from "../parts.js";
import { showFigures } from "../plot.js";
import { scoreTiles, shownMetrics } from "../scores.js";

// Each is named in the request's address, which a proxy limits.
const MAX_KEPT = 100;

/** A choice of the file's columns to copy beside its predictions. */
function keptColumns() {
  let choices = [[]];
  const select = h("select");
  const element = Object.assign(field("Columns to copy", select, null, "keep"), { hidden: true });
  return {
    element,
    offer({ columns = [], n_columns: count, target }) {
      const names = target ? [] : columns.map(({ name }) => name);
      const named = [
        ...(count <= MAX_KEPT ? [["All", names]] : []),
        ["None", []],
        ...names.map((name) => [name, [name]]),
      ];
      choices = named.map(([, kept]) => kept);
      fill(select, options(named.map(([label], at) => [at, label])));
      element.hidden = !names.length;
    },
    read: () => choices[Number(select.value)],
  };
}

function evaluation({ metrics: found, classes, thresholds, warnings }, file) {
  const metrics = { ...found, covers: `on ${counted(found.n, "row")} of ${file.name}` };
  const [figures, slider] = [h("div.pair"), thresholdFigure(draw)];
  function draw() {
    showFigures(
      figures,
      [slider, calibration, confusion].map((figure) => figure({ metrics, classes, thresholds })),
    );
  }
  draw();
  return [warnings?.map(warning), h("dl.tiles", {}, scoreTiles(metrics)), figures];
}

/** `latest()` gives the model's summary. */
async function scoringForm(file, latest, signal) {
  const output = h("div.stack");
  const reading = await readingFields(file, inspect);
  const kept = keptColumns();
  const hasThreshold = () => shownMetrics(latest()).positive != null;
  const threshold = h("input", { type: "number", step: "any", placeholder: "The likeliest class" });
  const extras = h("div.fields", {}, kept.element, hasThreshold() && field("Threshold", threshold, null, "threshold"));
  let inspecting = null;
  const test = h("button", {}, "Test on it");
  const form = h(
    "form.stack",
    {},
    reading.element,
    extras,
    h("div.row", {}, h("button.primary", {}, "Download predictions"), test),
    output,
  );

  /** What is wrong with a file that cannot be inspected is said when it is scored. */
  async function inspect() {
    fill(output);
    const { query, ...sent } = reading.request();
    const request = { ...sent, query: { ...query, limit: MAX_KEPT }, signal };
    inspecting = call("POST", "v1/inspect", request).catch((error) => error.problem ?? {});
    const [own, found] = [inspecting, await inspecting];
    if (own !== inspecting) return;
    // The sheet is left to the service, which looks for the one that has the model's columns.
    reading.offerSheets({ sheets: found.sheets });
    kept.offer(found);
  }

  async function tested(path, request) {
    request.query.include = hasThreshold() ? "thresholds" : null;
    return evaluation(await call("POST", `${path}/evaluate`, request), file);
  }

  async function predicted(path, request) {
    await inspecting;
    request.query.keep = kept.read();
    const name = `${file.name.replace(/\..*/, "")}-predictions.csv`;
    const response = await send("POST", `${path}/predict`, { ...request, accept: "text/csv" });
    await download(response, name);
    return [notice(`Saved as ${name}.`), JSON.parse(response.headers.get("vermis-warnings") ?? "[]").map(warning)];
  }

  inspect();
  return onSubmit(form, output, async ({ submitter }) => {
    const [bar, sent] = [progressBar("Scoring"), reading.request()];
    const request = {
      ...sent,
      query: { ...sent.query, threshold: threshold.value || null },
      progress: bar.sent,
      signal,
    };
    fill(output, bar.element);
    fill(output, await (submitter === test ? tested : predicted)(modelPath(latest().id), request));
  });
}

export function scoring(signal) {
  let summary = null;
  const [below, nextFile] = [h("div.stack"), superseding(signal)];
  async function chosen(file) {
    const own = nextFile();
    const form = await scoringForm(file, () => summary, own).catch(failure);
    if (!own.aborted) fill(below, form);
  }
  const about = h("p.muted", {}, "Nothing is learned from it. To be tested on, it needs the target's column.");
  const content = h("div.stack", {}, about, dropZone("File to score", DATA_FILES, chosen), below);
  return {
    element: h("details.card", {}, h("summary", {}, "Score a file"), content),
    show: (view) => (summary = view.summary),
  };
}

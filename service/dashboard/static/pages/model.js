// One model, kept up to date as it learns.
import { get, modelPath, send } from "../api.js";
import { fill, h } from "../dom.js";
import { pause, watch } from "../events.js";
import { download } from "../files/drop.js";
import { ask } from "../forms.js";
import { challengers } from "../model/challengers.js";
import { checkpoints } from "../model/checkpoints.js";
import { members } from "../model/members.js";
import { predictForm } from "../model/predict-form.js";
import { scoring } from "../model/scoring.js";
import { weightsTable } from "../model/weights-table.js";
import { failure, heading } from "../parts.js";
import { chips, report } from "../report.js";
import { isReadOnly, markReadOnly } from "../token.js";

const REST = 500;

const save = async (id) => download(await send("GET", `${modelPath(id)}/export`), `${id}.vermis`);

async function remove(id, signal) {
  if (!(await ask("Delete this model?", h("p", {}, `${id} and its checkpoints will be gone for good.`), "Delete")))
    return;
  await send("DELETE", modelPath(id));
  if (!signal.aborted) location.hash = "#/models";
}

export async function modelPage(root, { name: id, signal }) {
  const figures = () => get(`${modelPath(id)}/figures`, {}, signal);
  const first = await figures();
  if (!first.sample) markReadOnly();
  let [drawn, latest, refreshing] = [first.summary.version, null, false];
  const { spec, ...overview } = report();
  const parts = [
    overview,
    members(id, signal),
    predictForm(signal),
    scoring(signal),
    weightsTable(id, signal),
    challengers(id, signal),
    checkpoints(id, signal),
  ];
  const [about, problem] = [h("div.row"), h("div.stack")];
  const state = h("span.chip", {}, "connecting");
  const fail = (error) => fill(problem, failure(error));

  function update(view) {
    fill(problem);
    fill(about, chips(view.summary), state);
    return Promise.all(parts.map((part) => part.show(view)));
  }

  // However fast versions come, one refresh runs at a time, and rests at least as long as it took.
  async function changed(version) {
    latest = version;
    if (refreshing) return;
    refreshing = true;
    while (drawn !== latest && !signal.aborted) {
      const start = performance.now();
      drawn = latest;
      await figures().then(update).catch(fail);
      await pause(Math.max(REST, performance.now() - start));
    }
    refreshing = false;
  }

  function connected(live) {
    state.classList.toggle("live", live);
    state.textContent = live ? "live" : "offline";
  }

  const actions = [
    h("button", { onclick: () => save(id).catch(fail) }, "Export"),
    h("button.danger", { onclick: () => remove(id, signal).catch(fail) }, "Delete"),
  ];
  const title = heading(id, about, ...(isReadOnly() ? [] : actions));
  fill(
    root,
    title,
    problem,
    parts.map((part) => part.element),
    spec,
  );
  update(first);
  watch(id, signal, changed, connected).catch(fail);
}

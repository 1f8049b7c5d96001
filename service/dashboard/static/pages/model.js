// One model, kept up to date as it learns.
import { modelPath, send } from "../api.js";
import { fill, h } from "../dom.js";
import { pause, watch } from "../events.js";
import { ask } from "../forms.js";
import { gather } from "../gather.js";
import { failure, heading } from "../parts.js";
import { predictForm } from "../predict-form.js";
import { chips, report } from "../report.js";
import { isReadOnly } from "../token.js";

const REST = 500;

async function download(id) {
  const href = URL.createObjectURL(await (await send("GET", `${modelPath(id)}/export`)).blob());
  h("a", { href, download: `${id}.vermis` }).click();
  URL.revokeObjectURL(href);
}

async function remove(id) {
  if (!(await ask("Delete this model?", h("p", {}, `${id} and its checkpoints will be gone for good.`), "Delete")))
    return;
  await send("DELETE", modelPath(id));
  location.hash = "#/models";
}

export async function modelPage(root, { name: id, signal }) {
  let view = await gather(id, signal);
  let [latest, refreshing, features] = [view.summary.version, false, null];
  const { element, spec, show } = report();
  const [about, problem, trial] = [h("div.row"), h("div.stack"), h("div")];
  const state = h("span.chip", {}, "connecting");
  const fail = (error) => fill(problem, failure(error));

  function update() {
    fill(about, chips(view.summary), state);
    show(view);
    // The form is rebuilt only for other features, so that typing survives an update.
    const now = JSON.stringify(view.summary.features);
    if (now === features || trial.contains(document.activeElement)) return;
    features = now;
    fill(trial, predictForm(view));
  }

  // However fast versions come, one refresh runs at a time, and rests at least as long as it took.
  async function changed(version) {
    latest = version;
    if (refreshing) return;
    refreshing = true;
    for (let drawn = view.summary.version; drawn !== latest && !signal.aborted;) {
      const start = performance.now();
      drawn = latest;
      try {
        view = await gather(id, signal);
        fill(problem);
        update();
      } catch (error) {
        fail(error);
      }
      await pause(Math.max(REST, performance.now() - start));
    }
    refreshing = false;
  }

  function connected(live) {
    state.classList.toggle("live", live);
    state.textContent = live ? "live" : "offline";
  }

  const actions = [
    h("button", { onclick: () => download(id).catch(fail) }, "Export"),
    h("button.danger", { onclick: () => remove(id).catch(fail) }, "Delete"),
  ];
  fill(root, heading(id, about, ...(isReadOnly() ? [] : actions)), problem, element, trial, spec);
  update();
  watch(id, signal, changed, connected).catch(fail);
}

// One fit, from the upload to a model under its name. A fit that fails or is left changes nothing.
import { call, exists, get, modelPath, send } from "../api.js";
import { h } from "../dom.js";
import { pause } from "../events.js";
import { ask } from "../forms.js";
import { guarded } from "../leaving.js";
import { removeScratch, scratchModel } from "../scratch.js";

const POLL = 400;

/** Only the service knows a spec's defaults, so it is asked by creating the model again. */
const hasSpec = (id, spec) =>
  send("PUT", modelPath(id), { json: spec }).then(
    () => true,
    (error) => (error.code === "model_exists" ? false : Promise.reject(error)),
  );

/** The reply of `fit`. Meanwhile the bar follows its stages. */
async function fitted(id, request, bar) {
  let running = true;
  async function follow() {
    for (await pause(POLL); running; await pause(POLL)) {
      const { fits } = await get(`${modelPath(id)}/progress`).catch(() => ({ fits: [] }));
      if (running && fits.length) bar.show(fits.at(-1).stage, fits.at(-1).share);
    }
  }
  follow();
  try {
    return await call("POST", `${modelPath(id)}/fit`, { ...request, progress: bar.sent });
  } finally {
    running = false;
  }
}

/** A model takes its name only once it is fitted. */
async function fittedAside(id, spec, replace, request, bar) {
  const scratch = await scratchModel("fit", spec);
  try {
    const reply = await fitted(scratch, request, bar);
    const placed = await call("POST", `${modelPath(scratch)}/clone`, { json: { id, replace } });
    return { ...reply, ...placed, warnings: reply.warnings };
  } finally {
    await removeScratch([scratch]);
  }
}

/** Resolves to the reply of `fit`, or to null if the user keeps the model of that name. `own` is not asked about. */
export async function train({ id, spec, own }, request, bar) {
  const replace = await exists(id);
  const question = h("p", {}, `${id} exists. Fitting replaces what it has learned, and keeps that as a checkpoint.`);
  if (replace && id !== own && !(await ask("Fit it again?", question, "Fit again"))) return null;
  return guarded("Leaving stops the fit, and keeps nothing of it. Leave?", async () =>
    // In place, the model's streams keep their positions.
    replace && (await hasSpec(id, spec)) ? fitted(id, request, bar) : fittedAside(id, spec, replace, request, bar),
  );
}

// Models that a page needs only while it is open.
import { modelPath, send } from "./api.js";

const alive = new Map();

function remove(path) {
  const created = alive.get(path);
  if (!created) return null;
  alive.delete(path);
  // A model that was never made, or is gone already, needs no removal.
  return created.then(() => send("DELETE", path, { keepalive: true })).catch(() => {});
}

/** Resolves to the new model's path. */
export async function scratchModel(purpose, spec) {
  const path = modelPath(`_${purpose}-${crypto.getRandomValues(new Uint32Array(1))[0].toString(16)}`);
  const created = send("PUT", path, { json: spec });
  alive.set(path, created);
  await created;
  return path;
}

export const removeScratch = (paths = [...alive.keys()]) => Promise.all(paths.map(remove));

addEventListener("pagehide", () => removeScratch());

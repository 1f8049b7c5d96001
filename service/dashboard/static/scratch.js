// Models that a page needs only while it is open. Their removal is noted in the browser's storage until it has
// succeeded, so those that outlast an outage or the tab itself are removed later, by any page of the dashboard.
import { get, modelPath, send } from "./api.js";

const NOTE = "vermis-remove:";
const RETRY = 2000;
/** The request that creates each model in use, by ID. */
const inUse = new Map();
let retry = null;

/** Resolves to the new model's ID. */
export async function scratchModel(purpose, spec) {
  const id = `_${purpose}-${crypto.getRandomValues(new Uint32Array(1))[0].toString(16)}`;
  const created = send("PUT", modelPath(id), { json: spec });
  inUse.set(id, created);
  try {
    await created;
  } catch (error) {
    // Where only the reply was lost, the model exists.
    if (error.status >= 400 && error.status < 500) inUse.delete(id);
    else removeScratch([id]);
    throw error;
  }
  return id;
}

/** Try `removal`, and again later while the service is out of reach. */
async function settle(id, removal) {
  try {
    await removal();
    localStorage.removeItem(NOTE + id);
  } catch (error) {
    if (error.status === 404) localStorage.removeItem(NOTE + id);
    else if (!error.status || error.status >= 500) retry ??= setTimeout(removeLeftovers, RETRY);
  }
}

const remove = (id) => send("DELETE", modelPath(id), { keepalive: true });

export function removeScratch(ids = [...inUse.keys()]) {
  const removals = ids.flatMap((id) => {
    const created = inUse.get(id);
    if (!inUse.delete(id)) return [];
    localStorage.setItem(NOTE + id, "");
    const removal = () => remove(id);
    return settle(id, () => created.then(removal, removal));
  });
  return Promise.all(removals);
}

export function removeLeftovers() {
  retry = null;
  const ids = Object.keys(localStorage).flatMap((key) => (key.startsWith(NOTE) ? key.slice(NOTE.length) : []));
  // Most were removed as their tab closed, too late to strike out the note.
  const ifThere = async (id) => (await get("v1/models", { search: id })).total > 0 && remove(id);
  return Promise.all(ids.map((id) => settle(id, () => ifThere(id))));
}

addEventListener("pagehide", () => removeScratch());

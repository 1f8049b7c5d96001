// What a dropped file is, and which columns it has.
import { ApiError, send } from "./api.js";
import { removeScratch, scratchModel } from "./scratch.js";

const TYPES = [
  [/\.json$/, "application/json"],
  [/\.(ndjson|jsonl)$/, "application/x-ndjson"],
  [/\.(parquet|pq)$/, "application/vnd.apache.parquet"],
  [/\.(arrows?|feather|ipc)$/, "application/vnd.apache.arrow.stream"],
  [/\.(libsvm|svm|svmlight)$/, "text/x-libsvm"],
  [/\.xlsx$/, "application/xlsx"],
];
const HEAD = 1 << 20;

export function mediaType(file) {
  const name = file.name.toLowerCase().replace(/\.gz$/, "");
  return TYPES.find(([ending]) => ending.test(name))?.[1] ?? "text/csv";
}

/** The columns as the service reads them, which it lists when no target is named. Empty if rows carry their own. */
export async function columnsOf(file, signal) {
  const type = mediaType(file);
  if (["application/json", "text/x-libsvm"].includes(type)) return [];
  const lines = ["text/csv", "application/x-ndjson"].includes(type) && !/\.gz$/i.test(file.name);
  const path = await scratchModel("columns", { algorithm: "gaussian_bayes" });
  try {
    await send("POST", `${path}/evaluate`, { body: lines ? file.slice(0, HEAD) : file, type, signal });
    return [];
  } catch (error) {
    if (error instanceof ApiError && error.problem.columns) return error.problem.columns;
    // NDJSON rows that hold their targets got past the header. Whatever else is wrong, the fit will say.
    if (type === "application/x-ndjson" && error.status === 422) return [];
    throw error;
  } finally {
    await removeScratch([path]);
  }
}

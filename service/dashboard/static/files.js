// What a dropped file is, and which columns it has.
import { send } from "./api.js";
import { parsed } from "./forms.js";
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
// An object with no list or object inside it, at the start of the text or of a list.
const FLAT_RECORD = /^\s*(?:\[\s*)?(\{(?:"(?:[^"\\]|\\.)*"|[^"{}[])*\})/;

const isPacked = (file) => /\.gz$/i.test(file.name);

export function mediaType(file) {
  const name = file.name.toLowerCase().replace(/\.gz$/, "");
  return TYPES.find(([ending]) => ending.test(name))?.[1] ?? "text/csv";
}

/** The keys of the first JSON record, if it is flat. Other records say themselves what their target is. */
async function keysOf(file) {
  const bytes = isPacked(file) ? file.stream().pipeThrough(new DecompressionStream("gzip")) : file.stream();
  const reader = bytes.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  for (let part; text.length < HEAD && !(part = await reader.read()).done;) text += part.value;
  await reader.cancel();
  const record = FLAT_RECORD.exec(text.slice(0, HEAD));
  return record ? Object.keys(parsed(record[1], "The first row")) : [];
}

/** The columns to pick a target from. A table's are read by the service, which lists them when no target is named. */
export async function columnsOf(file, signal) {
  const type = mediaType(file);
  if (type === "text/x-libsvm") return [];
  if (type.endsWith("json")) return keysOf(file);
  const body = type === "text/csv" && !isPacked(file) ? file.slice(0, HEAD) : file;
  const path = await scratchModel("columns", { algorithm: "gaussian_bayes" });
  try {
    await send("POST", `${path}/evaluate`, { body, type, signal });
    return [];
  } catch (error) {
    if (error.problem?.columns) return error.problem.columns;
    throw error;
  } finally {
    await removeScratch([path]);
  }
}

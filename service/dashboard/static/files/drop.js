// A place to drop or choose a file, and a way to save one.
import { h } from "../dom.js";
import { number } from "../format.js";

export const DATA_FILES = "CSV, Excel, Parquet, Arrow, JSON, NDJSON or LIBSVM, gzipped or not";

/** `mayChange` can turn a file down. */
export function dropZone(label, kinds, chosen, mayChange = () => true) {
  const title = h("strong", {}, "Drop a file here, or choose one");
  const note = h("span.muted", {}, kinds);
  // The input covers the zone, so the browser itself takes the drop.
  const input = h("input", { type: "file", "aria-label": label });
  const zone = h("div.drop", {}, title, note, input);
  for (const kind of ["dragenter", "dragleave", "drop"]) {
    input.addEventListener(kind, () => zone.classList.toggle("over", kind === "dragenter"));
  }
  input.addEventListener("change", () => {
    const [file] = input.files;
    // Otherwise choosing the same file again, once it is mended, would be no change.
    input.value = "";
    if (!file || !mayChange()) return;
    title.textContent = file.name;
    note.textContent = `${number(Math.ceil(file.size / 1000))} kB. Drop or choose another to change it.`;
    chosen(file);
  });
  return zone;
}

export async function download(response, name) {
  const href = URL.createObjectURL(await response.blob());
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

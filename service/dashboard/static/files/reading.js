// How a file is to be read: its format, and what its cells may leave in doubt.
import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { field, options } from "../forms.js";

const AUTOMATIC = ["", "Automatic"];
const CHARSETS = "utf-8 utf-16 windows-1250 windows-1251 windows-1252 koi8-r shift_jis gb18030 big5 euc-kr".split(" ");
const NAMES = { xlsx: "Excel", parquet: "Parquet", arrow: "Arrow" };
const TEXT_TABLES = ["csv", "tsv"];

/** The fields, and `request()`: the body, type and query that send the file as they say. */
export async function readingFields(file, changed) {
  const { types, extensions } = await get("static/formats.json");
  const extension = file.name.toLowerCase().replace(/\.gz$/, "").split(".").at(-1);
  const named = new Map(Object.entries(extensions)).get(extension);
  const formats = Object.keys(types).map((name) => [name, NAMES[name] ?? name.toUpperCase()]);
  const format = h("select", {}, options(formats, named ?? "csv"));
  const sheet = h("select");
  const decimal = h("select", {}, options([AUTOMATIC, ["point", "Point: 1,234.5"], ["comma", "Comma: 1.234,5"]]));
  const charset = h("input", { list: "charsets", placeholder: "Automatic", autocomplete: "off" });
  const base = h("select", {}, options([AUTOMATIC, ["0", "0"], ["1", "1"]]));
  const parts = [
    ["format", "Format", format, Object.keys(types)],
    ["sheet", "Sheet", sheet, ["xlsx"]],
    ["decimal", "Decimal mark", decimal, [...TEXT_TABLES, "xlsx"]],
    ["charset", "Encoding", charset, TEXT_TABLES],
    ["base", "First index", base, ["libsvm"]],
  ].map(([name, label, control, formats]) => ({ name, control, formats, element: field(label, control, null, name) }));

  function showRelevant() {
    for (const { control, formats, element } of parts)
      element.hidden = !formats.includes(format.value) || control.options?.length === 0;
  }

  function value(name) {
    const { control, element } = parts.find((part) => part.name === name);
    return (!element.hidden && control.value.trim()) || null;
  }

  const element = h(
    "div.fields",
    { onchange: () => (showRelevant(), changed()) },
    parts.map((part) => part.element),
    h("datalist", { id: "charsets" }, options(CHARSETS.map((name) => [name, name]))),
  );
  showRelevant();
  return {
    element,
    /** From a reply of `inspect`, or its refusal. */
    offerSheets({ sheets, sheet: read }) {
      if (!sheets?.length) return;
      const chosen = read ?? sheet.value;
      const pairs = sheets.map((name) => [name, name]);
      fill(sheet, options(chosen ? pairs : [AUTOMATIC, ...pairs], chosen));
      showRelevant();
    },
    request() {
      const parameters = ["decimal", "charset", "base"]
        .filter(value)
        .map((name) => `; ${name}=${encodeURI(value(name))}`);
      return { body: file, type: types[format.value] + parameters.join(""), query: { sheet: value("sheet") } };
    },
  };
}

// Fields for a JSON body, from its schema in /openapi.json.
import { h } from "./dom.js";
import { words } from "./format.js";
import { field, invalid, options } from "./forms.js";

function resolved(document, schema) {
  const { $ref, anyOf, ...own } = schema;
  const inner = $ref ? document.components.schemas[$ref.split("/").at(-1)] : anyOf?.find(({ type }) => type !== "null");
  return inner ? { ...resolved(document, inner), ...own } : own;
}

function numeral(label, text, form) {
  if (text?.trim() && Number.isFinite(Number(text))) return Number(text);
  throw invalid(`${label} takes ${form}.`);
}

function numbers(label, start) {
  const form = `numbers with commas between, such as ${start.join(", ")}`;
  const read = (text) => (text.match(/[^\s,;[\]]+/g) ?? []).map((item) => numeral(label, item, form));
  return { input: h("input", { value: start.join(", ") }), read, syntax: "Numbers, with commas between." };
}

function namedNumbers(label) {
  const example = "A = 0.5, B = 2";
  function pair(item) {
    const [name, value] = item.split(/[=:]/);
    return [name.trim(), numeral(label, value, `names with their numbers, such as ${example}`)];
  }
  const read = (text) =>
    Object.fromEntries(
      text
        .split(/[,;]/)
        .filter((item) => item.trim())
        .map(pair),
    );
  return { input: h("input", { placeholder: example }), read, syntax: `Write them as ${example}.` };
}

/** An `input`, how to `read` its text, and perhaps a word on its `syntax`. */
function control(label, schema) {
  const start = schema["x-default"];
  const choices = schema.enum ?? (schema.type === "boolean" && [false, true]);
  if (choices) {
    const pairs = choices.map((value) => [JSON.stringify(value), String(value)]);
    const all = start == null ? [["", "(not set)"], ...pairs] : pairs;
    return { input: h("select", {}, options(all, JSON.stringify(start))), read: JSON.parse };
  }
  if (schema.type === "number" || schema.type === "integer") {
    const range = { min: schema.minimum, max: schema.maximum, step: schema.type === "integer" ? 1 : "any" };
    return { input: h("input", { type: "number", value: start, ...range }), read: Number };
  }
  if (schema.type === "string") {
    const syntax = schema.pattern && "Letters and digits.";
    return { input: h("input", { value: start, autocomplete: "off" }), read: String, syntax };
  }
  return schema.type === "array" ? numbers(label, start) : namedNumbers(label);
}

function part(name, schema) {
  const { input, read, syntax } = control(words(name), schema);
  const hint = [schema.description?.replaceAll(/`(\w+)`/g, (_, other) => `“${words(other)}”`), syntax];
  return { input, read, element: field(words(name), input, hint.filter(Boolean).join(" "), name) };
}

/** Each property's {input, read, element}, by name. `editors` make those that no plain field can hold. */
export function schemaFields(document, path, editors = {}) {
  const body = resolved(document, document.paths[path].post.requestBody.content["application/json"].schema);
  return new Map(
    Object.entries(body.properties).map(([name, property]) => {
      const input = editors[name]?.();
      return [
        name,
        input ? { input, read: JSON.parse, element: input.element } : part(name, resolved(document, property)),
      ];
    }),
  );
}

/** An empty field is left to its default. */
export function bodyOf(fields) {
  const given = [...fields].filter(([, { input }]) => input.value.trim());
  return Object.fromEntries(given.map(([name, { input, read }]) => [name, read(input.value.trim())]));
}

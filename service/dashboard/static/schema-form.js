// Fields for a JSON body, from its schema in /openapi.json.
import { h } from "./dom.js";
import { words } from "./format.js";
import { field, options, parsed } from "./forms.js";

function resolved(document, schema) {
  const { $ref, anyOf, ...own } = schema;
  const inner = $ref ? document.components.schemas[$ref.split("/").at(-1)] : anyOf?.find(({ type }) => type !== "null");
  return inner ? { ...resolved(document, inner), ...own } : own;
}

/** A control, and how to read its text. */
function control(label, schema, example) {
  const start = schema["x-default"];
  const choices = schema.enum ?? (schema.type === "boolean" && [false, true]);
  if (choices) {
    const pairs = choices.map((value) => [JSON.stringify(value), String(value)]);
    return [
      h("select", {}, options(start == null ? [["", "(not set)"], ...pairs] : pairs, JSON.stringify(start))),
      JSON.parse,
    ];
  }
  if (schema.type === "number" || schema.type === "integer") {
    const step = schema.type === "integer" ? 1 : "any";
    return [h("input", { type: "number", value: start, min: schema.minimum, max: schema.maximum, step }), Number];
  }
  if (schema.type === "string") return [h("input", { value: start, autocomplete: "off" }), String];
  const input = example
    ? h("textarea", { rows: 2, placeholder: example })
    : h("input", { value: JSON.stringify(start) });
  return [input, (text) => parsed(text, label)];
}

/** The fields by name, and a function that reads the body. An empty field is left to its default. */
export function schemaFields(document, path, examples = {}) {
  const body = resolved(document, document.paths[path].post.requestBody.content["application/json"].schema);
  const parts = Object.entries(body.properties).map(([name, property]) => {
    const schema = resolved(document, property);
    const [input, read] = control(words(name), schema, examples[name]);
    return { name, input, read, element: field(words(name), input, schema.description?.replaceAll("`", "")) };
  });
  const given = () => parts.filter(({ input }) => input.value.trim());
  return {
    fields: new Map(parts.map(({ name, element }) => [name, element])),
    read: () => Object.fromEntries(given().map(({ name, input, read }) => [name, read(input.value)])),
  };
}

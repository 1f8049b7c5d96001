// The service words its advice for programs. Here it is put in terms of the fields on the page.

/** [what the service says, what the page says instead] */
const REWRITES = [
  [/(; with| With) curl, .*?\.(?= [A-Z]|$)/g, (_, start) => (start[0] === ";" ? "." : "")],
  [/Add decimal=.*?'\./g, "Choose it under `decimal`."],
  [/name its encoding in Content-Type.*?'\./g, "name its encoding under `charset`."],
  [/For another format, .*?Content-Type\./g, "If it is something else, change `format`."],
  [/Content-Type '[^']*base=0'/g, "`base` 0"],
  [/create the model with "missing": \[(.*?)\]/g, "list $1 under `missing` and fit again"],
  [/, or as `number` to end this warning/g, ""],
  [/Send the full token\./g, "Change the token at the top of the page."],
  [/(?:with|as) `?\?ignore=`?(?: does for a table)?/g, "in `kinds`"],
  [/`?\?(\w+)=\w*`?/g, "`$1`"],
  [/\bVERMIS_([A-Z_]+)/g, "the service's setting $&"],
  [/String should match pattern '.*?'(?=; |\.$)/g, "it is not written as the field's hint says"],
  [/\bInput should\b/g, "it should"],
  [/\bThe body\b/g, "The file"],
];
// A model's page repeats the warnings of its fit, away from the fields that they speak of.
const ON_FIT_PAGE = new Map([
  ["kinds", "Read as"],
  ["missing", "Missing values"],
]);
// The start of a validation fault, such as "cell_counts.2: ".
const FAULT = /(^|; )([a-z]\w*)((?:\.\w+)*): /g;

/** The label of the field that sets this option, if the page has one. */
const labelOf = (name) => document.querySelector(`main [data-sets~="${CSS.escape(name)}"]`)?.textContent;

function place(whole, start, name, steps) {
  const label = labelOf(name);
  return label
    ? `${start}${label}${steps.replaceAll(/\.(\d+)/g, (_, at) => ` ${+at + 1}`).replaceAll(".", ", ")}: `
    : whole;
}

function named(name) {
  const label = labelOf(name);
  return !label && ON_FIT_PAGE.has(name) ? `“${ON_FIT_PAGE.get(name)}” on the page Fit a file` : `“${label ?? name}”`;
}

export function forPeople(detail) {
  const text = detail.replace(/^The body: /, "").replaceAll(FAULT, place);
  return REWRITES.reduce((rest, [said, instead]) => rest.replaceAll(said, instead), text).replaceAll(
    /`([^`]+)`/g,
    (_, name) => named(name),
  );
}

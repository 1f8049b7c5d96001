// The page that standalone.py writes.
import { fill, h } from "./dom.js";
import { heading } from "./parts.js";
import { chips, report } from "./report.js";

const view = JSON.parse(document.getElementById("view").textContent);
const { element, spec, show } = report();
const title = heading(view.summary.id, h("div.row", {}, chips(view.summary)));
fill(document.querySelector("main"), h("div.stack", {}, title, element, spec));
show(view);

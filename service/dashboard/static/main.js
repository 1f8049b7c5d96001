// Routes #/section/name to a page: `async (root, {name, signal})`, whose signal aborts when it is left.
import { fill, h } from "./dom.js";
import { mayLeave } from "./leaving.js";
import { experimentPage, experimentsPage } from "./pages/experiments.js";
import { fitPage } from "./pages/fit.js";
import { importPage } from "./pages/import.js";
import { modelPage } from "./pages/model.js";
import { modelsPage } from "./pages/models.js";
import { playgroundPage } from "./pages/playground.js";
import { empty, failure, heading, loading } from "./parts.js";
import { removeLeftovers, removeScratch } from "./scratch.js";
import { offerThemes } from "./theme.js";
import { offerChange } from "./token.js";

const PAGES = new Map([
  ["models", modelsPage],
  ["models/", modelPage],
  ["fit", fitPage],
  ["import", importPage],
  ["playground", playgroundPage],
  ["experiments", experimentsPage],
  ["experiments/", experimentPage],
]);
const main = document.querySelector("main");
const home = () => h("a.button", { href: "#/models" }, "All models");
let visit = new AbortController();

const missingPage = (root) => fill(root, heading("Not found"), empty("No such page", "Check the address.", home()));

async function route() {
  visit.abort();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  const { signal } = (visit = new AbortController());
  const [section, name] = (location.hash.slice(2) || "models").split("/");
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  const root = h("div.stack", {}, loading());
  fill(main, root);
  await removeScratch();
  await removeLeftovers();
  if (signal.aborted) return;
  try {
    const page = PAGES.get(name ? `${section}/` : section) ?? missingPage;
    await page(root, { name: decodeURIComponent(name ?? ""), signal });
  } catch (error) {
    const again = h("button.primary", { onclick: route }, "Try again");
    fill(root, heading("This page cannot be shown"), failure(error), h("div.row", {}, again, home()));
  }
  if (!signal.aborted) document.title = `${root.querySelector("h1").textContent} · Vermis`;
}

addEventListener("hashchange", ({ oldURL }) => {
  if (!mayLeave()) return history.pushState(null, "", oldURL);
  route();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
// A page that comes back from the browser's cache has lost its scratch models and its event stream.
addEventListener("pageshow", (event) => event.persisted && route());
document.getElementById("skip").addEventListener("click", () => main.focus());
offerThemes(document.getElementById("theme"));
offerChange(route);
route();

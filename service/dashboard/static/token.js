// The bearer token. It is kept for this tab only, and travels only in the Authorization header.
import { h } from "./dom.js";
import { ask, field } from "./forms.js";

const KEY = "vermis-token";
const button = document.getElementById("token");
let asking = null;
let readOnly = false;

export const isReadOnly = () => readOnly;

export function authorization() {
  const token = sessionStorage.getItem(KEY);
  return token ? `Bearer ${token}` : null;
}

/** The service has refused a write. */
export function markReadOnly() {
  readOnly = true;
  label();
}

function label() {
  button.hidden = !authorization();
  button.textContent = readOnly ? "Read-only" : "Token";
}

async function prompt(text, required) {
  const input = h("input", { type: "password", autocomplete: "off", required, pattern: "[ -~]*" });
  if (!(await ask("Access token", [h("p", {}, text), field("Token", input)], "Continue"))) return false;
  sessionStorage.setItem(KEY, input.value.trim());
  readOnly = false;
  label();
  return true;
}

/** After a 401 to the header `sent`. Requests that fail together share one dialog. */
export async function renew(sent) {
  if (sent !== authorization()) return true;
  const text = sent ? "That token was refused. Enter another." : "This service needs its token, or the read-only one.";
  asking ??= prompt(text, true).finally(() => (asking = null));
  return asking;
}

export function offerChange(changed) {
  label();
  button.addEventListener("click", async () => {
    if (await prompt("Enter another token, or leave this empty to forget the present one.", false)) changed();
  });
}

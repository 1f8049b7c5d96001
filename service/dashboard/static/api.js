// Calls to the public API.
import { authorization, markReadOnly, renew } from "./token.js";

export class ApiError extends Error {
  constructor(status, problem) {
    super(problem.detail);
    Object.assign(this, { status, problem, code: problem.code });
  }
}

export const modelPath = (id) => `v1/models/${encodeURIComponent(id)}`;

export const modelLink = (id) => `#/models/${encodeURIComponent(id)}`;

function address(path, query) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value ?? []].flat().map((each) => [name, each]));
  return pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
}

/** `fetch` cannot report how much of a body has gone. */
function upload(url, { method, headers, body, signal }, progress) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open(method, url);
    request.responseType = "blob";
    for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
    request.upload.onprogress = (event) => progress(event.loaded / event.total);
    request.onload = () => {
      const warnings = request.getResponseHeader("vermis-warnings");
      resolve(
        new Response(request.response, {
          status: request.status,
          headers: warnings ? { "vermis-warnings": warnings } : {},
        }),
      );
    };
    request.onerror = request.onabort = reject;
    signal.addEventListener("abort", () => request.abort());
    request.send(body);
  });
}

/** A successful response. Asks for the token where one is needed, and throws an `ApiError` on a refusal. */
export async function send(method, path, { query = {}, json, body, type, accept = "*/*", progress, ...rest } = {}) {
  for (;;) {
    const sent = authorization();
    const headers = { "content-type": type ?? "application/json", accept, ...(sent && { authorization: sent }) };
    const init = { method, headers, body: body ?? JSON.stringify(json), ...rest };
    const response = await (progress ? upload : fetch)(address(path, query), init, progress).catch(() => {
      rest.signal?.throwIfAborted();
      const hint = body ? " If the file has changed since you chose it, choose it again." : "";
      throw new ApiError(0, { code: "unreachable", detail: `The service does not answer. Is it running?${hint}` });
    });
    if (response.ok) return response;
    const other = { code: "error", detail: `The reply had status ${response.status}.` };
    const problem = await response.json().catch(() => other);
    if (response.status === 401 && (await renew(sent))) continue;
    if (problem.code === "read_only") markReadOnly();
    throw new ApiError(response.status, problem);
  }
}

export const call = async (method, path, options) => (await send(method, path, options)).json();

export const get = (path, query, signal) => call("GET", path, { query, signal });

/** Asked through the list, since the browser logs each 404 as an error. */
export async function exists(id, after = id.slice(0, -1) || null) {
  const { models, next } = await get("v1/models", { search: id, after });
  return models.some((model) => model.id === id) || (next !== null && next < id && exists(id, next));
}

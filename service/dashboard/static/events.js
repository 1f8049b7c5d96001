// A model's server-sent events, read with fetch because EventSource cannot send a token.
import { ApiError, modelPath, send } from "./api.js";

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const blocks = (rest + part.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const fields = Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/s)));
      if (fields.event) yield [fields.event, JSON.parse(fields.data)];
    }
  }
}

/** Tell `changed` of each version and `connected` of the line's state, until `signal` or a refusal ends it. */
export async function watch(id, signal, changed, connected) {
  while (!signal.aborted) {
    // A browser has six connections to a host, so tabs that nobody sees give theirs up.
    const line = new AbortController();
    const both = AbortSignal.any([signal, line.signal]);
    document.addEventListener("visibilitychange", () => line.abort(), { signal: both });
    try {
      if (document.hidden) continue;
      for await (const [kind, data] of events(await send("GET", `${modelPath(id)}/events`, { signal: both }))) {
        if (kind === "error") throw new ApiError(data.status, data);
        connected(true);
        changed(data.version);
      }
    } catch (error) {
      if (error.status >= 400 && error.status < 500) throw error;
    } finally {
      line.abort();
      connected(false);
      await pause(1000);
    }
  }
}

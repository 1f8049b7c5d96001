// Work that leaving the page would stop.

let atStake = null;

/** Await `work`, and meanwhile ask before the page is left or reloaded. */
export async function guarded(question, work) {
  const own = (atStake = { question });
  try {
    return await work();
  } finally {
    if (atStake === own) atStake = null;
  }
}

export function mayLeave() {
  if (atStake && !confirm(atStake.question)) return false;
  atStake = null;
  return true;
}

addEventListener("beforeunload", (event) => atStake && event.preventDefault());

// Names cut to fit an axis or a legend, and still told apart.

const HEAD = 5;

function sharedStart(a, b) {
  const at = a.findIndex((letter, place) => letter !== b[place]);
  return at < 0 ? a.length : at;
}

const cut = (letters, most) => (letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : letters.join(""));

/** A long name keeps its start, or else the part where it first differs from the name most like it. */
export function shortNames(names, most) {
  const all = names.map((name) => [...String(name)]);
  const short = all.map((letters) => {
    const differs = Math.max(0, ...all.map((other) => (other === letters ? 0 : sharedStart(letters, other))));
    if (letters.length <= most || differs < most - 1) return cut(letters, most);
    const room = most - HEAD - 1;
    const from = Math.min(differs - Math.floor(room / 2), letters.length - room);
    return `${letters.slice(0, HEAD).join("")}…${cut(letters.slice(from), room)}`;
  });
  return short.map((name, at) => (short.indexOf(name) === short.lastIndexOf(name) ? name : `${name} (${at + 1})`));
}

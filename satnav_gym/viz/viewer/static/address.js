// The page's state, kept in its address so that reloading, Back and a copied address all give the same view.

const DEFAULTS = { mode: "", source: 0, episode: "", scene: "", search: "", outcome: "", page: 0, step: 0, moves: "" };
const PAUSE_MS = 400; // browsers ignore a page that rewrites its address many times a second

let [timer, pending] = [null, null];

/** `page` counts from 1, and 0 means the page that holds the episode. `moves` spells the user's own flight. */
export function readAddress() {
  pending = null; // it belongs to the entry that was left
  const given = new URLSearchParams(location.hash.slice(1));
  const read = (name, usual) => (usual === 0 ? Math.max(parseInt(given.get(name)) || 0, 0) : (given.get(name) ?? ""));
  return Object.fromEntries(Object.entries(DEFAULTS).map(([name, usual]) => [name, read(name, usual)]));
}

const addressOf = (state) => `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`;

function flush() {
  if (pending) history.replaceState(null, "", pending);
  pending = null;
}

/** Adds an entry to the browser's history. */
export function pushAddress(state) {
  flush();
  if (addressOf(state) !== location.hash) history.pushState(null, "", addressOf(state));
}

/** Rewrites the current entry, at once unless that was done a moment ago. */
export function replaceAddress(state) {
  pending = addressOf(state);
  if (timer === null) flushAndPause();
}

function flushAndPause() {
  timer = pending && setTimeout(flushAndPause, PAUSE_MS);
  flush();
}

addEventListener("beforeunload", flush);

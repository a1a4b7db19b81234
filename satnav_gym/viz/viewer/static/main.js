// Turns the page's state into a list and a flight, and connects the controls.

import { pushAddress, readAddress, replaceAddress } from "./address.js";
import { showFlight, showMode } from "./display.js";
import { Flight } from "./flight.js";
import { listenForKeys } from "./keys.js";
import { List } from "./list.js";
import { pointOf } from "./map.js";
import { byId, request, showError, showText } from "./page.js";

const MOVE_LETTERS = { F: "MOVE_FORWARD", L: "TURN_LEFT", R: "TURN_RIGHT", S: "STOP" };
const FROM_THE_START = { step: 0, moves: "" };
const TYPING_PAUSE_MS = 120;

const contents = await request("contents").catch((error) => {
  showError(error);
  throw error;
});
const list = new List(contents, pick);
let [state, flight, typingTimer] = [readAddress(), null, null];
let [isFlightStale, updateCount] = [true, 0];

/** Goes to a new state, which Back leaves again. */
function go(changes, reopens = true) {
  pushAddress((state = { ...state, ...changes }));
  return update(reopens);
}

function pick(key) {
  if (state.mode === "free") return go({ scene: key, page: 0 });
  return go({ episode: key, page: 0, ...(key === state.episode ? {} : FROM_THE_START) });
}

/** Shows the state. Of several updates in progress only the newest goes on, so a slow answer cannot undo a newer one. */
async function update(reopens) {
  const count = ++updateCount;
  clearTimeout(typingTimer);
  if (reopens) closeFlight();
  const notices = settleState();
  showMode(state.mode, contents.sources[state.source], contents.scenes);
  list.showControls(state);
  try {
    const found = await list.find(state);
    if (count !== updateCount) return;
    if (isFlightStale && state.mode !== "free") notices.push(await settleEpisode(found));
    if (count !== updateCount) return;
    state.page = found.page + 1;
    list.showRows(found, state.mode === "free" ? state.scene : state.episode);
    replaceAddress(state);
    showText("notice", notices.filter(Boolean).join(" "));
    if (isFlightStale) await openFlight(count);
    return found;
  } catch (error) {
    if (count !== updateCount) return;
    if (isFlightStale) showFlight(null);
    showError(error);
  }
}

/** Replaces what the chosen list of episodes cannot offer, and gives sentences that say so. */
function settleState() {
  if (!contents.sources[state.source]) state.source = 0;
  const source = contents.sources[state.source];
  if (!source) state.mode = "free";
  if (!["fly", "expert", "free"].includes(state.mode)) state.mode = source.is_run ? "run" : "fly";
  if (state.mode === "free") state.scene ||= contents.scenes[0];
  if (!state.outcome || source?.endings.some(({ name }) => name === state.outcome)) return [];
  const label = contents.sources.flatMap(({ endings }) => endings).find(({ name }) => name === state.outcome)?.label;
  const notice = `${source?.name} has no episode with the outcome “${label ?? state.outcome}”, so the filter is off.`;
  state.outcome = "";
  return [notice];
}

async function settleEpisode(found) {
  const { episode: wanted, source } = state;
  const { name } = contents.sources[source];
  if (found.has_episode) {
    const isFilteredOut = !found.is_episode_found && state.outcome;
    return isFilteredOut && `In ${name}, this episode is not among those that the filter lists.`;
  }
  const asked = state;
  const first = found.rows[0] ?? (await list.find({ ...state, search: "", outcome: "", page: 1 })).rows[0];
  Object.assign(asked, { episode: first.key, ...FROM_THE_START });
  return wanted && `${name} does not have ${wanted}, so ${first.title} is shown.`;
}

function closeFlight() {
  flight?.close();
  [flight, isFlightStale, byId("flight").ariaBusy] = [null, true, true];
}

async function openFlight(count) {
  const { mode, source, episode, scene, step, moves } = state;
  const actions = mode === "fly" ? [...moves].map((letter) => MOVE_LETTERS[letter] ?? letter) : [];
  const opened = new Flight(await request("flights", "POST", { mode, source, episode, scene, actions }), mode, noteView);
  if (count !== updateCount) return opened.close();
  [flight, isFlightStale] = [opened, false];
  showText("problem", null);
  showFlight(flight.description, mode === "free" ? [] : contents.sources[source].warnings);
  flight.draw();
  if (flight.isPlayback && step) flight.scrub(step);
  byId("flight").ariaBusy = false;
}

/** The user's own moves are kept in the address, so that they survive a reload and a look at the expert. */
function noteView({ step, action }) {
  if (flight.isPlayback) state.step = step;
  if (state.mode === "fly") state.moves += Object.keys(MOVE_LETTERS).find((letter) => MOVE_LETTERS[letter] === action);
  replaceAddress(state);
}

function changeMode(mode) {
  if (mode === state.mode) return;
  const changesList = [mode, state.mode].includes("free"); // scenes and episodes are searched by different words
  const scene = mode === "free" ? (flight?.description.scene ?? state.scene) : "";
  go({ mode, scene, step: 0, ...(changesList ? { search: "", page: 0 } : {}) });
}

async function pickNext() {
  const asked = state;
  const found = await list.find(asked).catch(showError);
  if (found?.next && asked === state) pick(found.next);
}

byId("search").oninput = (event) => {
  state = { ...state, search: event.target.value, page: 1 };
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => update(false), TYPING_PAUSE_MS);
};
byId("search").onkeydown = async (event) => {
  if (event.isComposing || (event.key !== "Enter" && event.key !== "Escape")) return;
  event.preventDefault();
  event.target.blur();
  const found = await update(false);
  if (event.key === "Enter" && found?.rows.length) pick(found.rows[0].key);
};
byId("source").onchange = (event) => {
  const isFromDataset = state.mode === "fly" && !contents.sources[state.source].is_run && !state.moves;
  go({ source: Number(event.target.value), page: 0, step: 0, ...(isFromDataset ? { mode: "run" } : {}) });
};
byId("outcome").onchange = (event) => go({ outcome: event.target.value, page: 1 }, false);
byId("previous-page").onclick = () => go({ page: Math.max(state.page - 1, 1) }, false);
byId("next-page").onclick = () => go({ page: state.page + 1 }, false);
for (const button of document.querySelectorAll("[data-mode], [data-action]")) {
  const { mode, action } = button.dataset;
  button.onclick = () => (mode ? changeMode(mode) : flight?.command({ action }));
}
byId("restart").onclick = () => go(state.mode === "fly" ? FROM_THE_START : { step: 0 });
byId("next").onclick = pickNext;
byId("play").onclick = () => flight?.togglePlay();
byId("scrubber").oninput = (event) => flight?.scrub(Number(event.target.value));
byId("map").onclick = (event) => state.mode === "free" && flight?.command({ point: pointOf(event) });
byId("hint").onclick = () => {
  byId("hint").ariaPressed = byId("hint").ariaPressed !== "true";
  flight?.draw();
};
listenForKeys(() => flight);
addEventListener("popstate", () => {
  state = readAddress();
  update(true);
});
addEventListener("pagehide", closeFlight);
addEventListener("pageshow", (event) => event.persisted && update(true));

await update(true);

// Chooses what to show, and connects the keys and buttons. The address holds the choice, so it can be reloaded.

import { showFlight, showMode } from "./display.js";
import { Flight } from "./flight.js";
import { List } from "./list.js";
import { pointOf } from "./map.js";
import { ask, byId, complain, tell } from "./page.js";

const MOVES = {
  w: "MOVE_FORWARD", arrowup: "MOVE_FORWARD",
  a: "TURN_LEFT", arrowleft: "TURN_LEFT",
  d: "TURN_RIGHT", arrowright: "TURN_RIGHT",
};
const ACTION_KEYS = { fly: { ...MOVES, " ": "STOP" }, free: { ...MOVES, q: "CLIMB", z: "DESCEND" } };
const STEP_KEYS = { a: -1, arrowleft: -1, d: 1, arrowright: 1, home: -Infinity, end: Infinity };
const BUTTON_KEYS = { e: "hint", r: "restart", n: "next" };
const REPEAT_MS = 70; // a held key flies at a pace that a person can follow

const contents = await ask("contents").catch((error) => {
  complain(error);
  throw error;
});
const list = new List(
  contents,
  (key) => choose(choice.mode === "free" ? { scene: key } : { episode: key }),
  (shelf) => choose({ shelf }),
);
let choice = {};
let flight = null;
let openings = 0;
let lastKeyTime = 0;

function fromAddress() {
  const { mode, shelf, episode = "", scene = "" } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const index = contents.shelves[Number(shelf)] ? Number(shelf) : 0;
  const usual = contents.shelves[index]?.is_run ? "run" : "fly";
  return { mode: ["fly", "expert", "run", "free"].includes(mode) ? mode : usual, shelf: index, episode, scene };
}

async function choose(changes) {
  const opening = ++openings;
  flight?.close();
  flight = null;
  byId("flight").ariaBusy = true;
  choice = { ...choice, ...changes };
  const shelf = contents.shelves[choice.shelf];
  if (!shelf) choice.mode = "free";
  if (choice.mode === "run" && !shelf.is_run) choice.mode = "fly";
  const isFree = choice.mode === "free";
  for (const button of document.querySelectorAll("[data-mode]")) {
    button.hidden = { run: !shelf?.is_run, free: !contents.scenes.length }[button.dataset.mode] ?? !shelf;
  }

  await list.show(isFree ? null : choice.shelf);
  // Turning to another run keeps the episode, so that they can be compared, unless that run lacks it.
  const isLacking = "shelf" in changes && !("episode" in changes) && !(await isOnShelf());
  if (opening !== openings) return;
  if (isFree) choice.scene ||= contents.scenes[0];
  else if (!choice.episode || isLacking) choice.episode = list.firstKey ?? "";
  const { mode, scene, episode } = choice;
  const address = new URLSearchParams(isFree ? { mode, scene } : { mode, shelf: choice.shelf, episode });
  history.replaceState(null, "", `#${address}`);
  list.mark(isFree ? choice.scene : choice.episode);
  showMode(choice.mode);
  try {
    const opened = new Flight(await ask("flights", "POST", choice));
    if (opening !== openings) return opened.close();
    flight = opened;
    if (!isFree) choice.scene = flight.description.scene;
    tell("problem", null);
    tell("caution", [...(isFree ? [] : shelf.cautions), flight.description.caution].filter(Boolean).join("\n"));
    showFlight(flight.description);
    flight.draw();
    byId("flight").ariaBusy = false;
  } catch (error) {
    if (opening !== openings) return;
    byId("flight").hidden = true;
    for (const id of ["title", "subtitle"]) byId(id).textContent = "";
    tell("caution", null);
    complain(error);
  }
}

async function isOnShelf() {
  const query = new URLSearchParams({ shelf: choice.shelf, query: choice.episode });
  return (await ask(`episodes?${query}`).catch(complain))?.rows[0]?.key === choice.episode;
}

function scrub(step) {
  flight?.pause();
  flight?.seek(step);
}

/** What a key does now, and whether holding it down does that again. */
function bindingOf(key) {
  const action = ACTION_KEYS[choice.mode]?.[key];
  if (action) return [() => flight?.command({ action }), action !== "STOP"];
  if (flight?.isPlayback && key in STEP_KEYS) return [() => scrub(flight.wantedStep + STEP_KEYS[key]), true];
  if (flight?.isPlayback && key === " ") return [() => flight.togglePlay(), false];
  if (key in BUTTON_KEYS) return [() => byId(BUTTON_KEYS[key]).click(), false];
  return key === "/" ? [() => byId("search").select(), false] : [];
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("#search, select")) return;
  const [act, repeats] = bindingOf(event.key.toLowerCase());
  if (!act) return;
  event.preventDefault();
  // Repeats never queue up, or the drone would fly on after the key was let go.
  if (event.repeat && !(repeats && flight?.isIdle && event.timeStamp - lastKeyTime > REPEAT_MS)) return;
  lastKeyTime = event.timeStamp;
  act();
});
// The keys go back to the flight once a control has been used with the mouse.
addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
addEventListener("change", (event) => event.target.matches("select") && event.target.blur());
addEventListener("hashchange", () => choose(fromAddress()));
addEventListener("pagehide", () => flight?.close());
addEventListener("pageshow", (event) => event.persisted && choose({}));

for (const button of document.querySelectorAll("[data-mode], [data-action]")) {
  const { mode, action } = button.dataset;
  button.onclick = () => (mode ? choose({ mode }) : flight?.command({ action }));
}
byId("restart").onclick = () => choose({});
byId("next").onclick = () => list.pickNext();
byId("play").onclick = () => flight?.togglePlay();
byId("scrubber").oninput = (event) => scrub(Number(event.target.value));
byId("map").onclick = (event) => choice.mode === "free" && flight?.command({ point: pointOf(event) });
byId("hint").onclick = () => {
  byId("hint").ariaPressed = byId("hint").ariaPressed !== "true";
  flight?.draw();
};

await choose(fromAddress());

// The keyboard.

import { byId } from "./page.js";

const MOVES = {
  w: "MOVE_FORWARD", arrowup: "MOVE_FORWARD",
  a: "TURN_LEFT", arrowleft: "TURN_LEFT",
  d: "TURN_RIGHT", arrowright: "TURN_RIGHT",
};
const ACTION_KEYS = { fly: { ...MOVES, " ": "STOP" }, free: { ...MOVES, q: "CLIMB", z: "DESCEND" } };
const STEP_KEYS = { a: -1, arrowleft: -1, d: 1, arrowright: 1, home: -Infinity, end: Infinity };
const BUTTON_KEYS = { e: "hint", r: "restart", n: "next" };
const REPEAT_MS = 70; // a held key flies at a pace that a person can follow

/** What a key does now, and whether holding it down does that again. */
function bindingOf(key, flight) {
  const action = ACTION_KEYS[document.body.dataset.showing]?.[key];
  if (action) return [() => flight?.command({ action }), action !== "STOP"];
  if (flight?.isPlayback && key in STEP_KEYS) return [() => flight.scrub(flight.wantedStep + STEP_KEYS[key]), true];
  if (flight?.isPlayback && key === " ") return [() => flight.togglePlay(), false];
  if (key in BUTTON_KEYS) return [() => byId(BUTTON_KEYS[key]).click(), false];
  return key === "/" ? [() => byId("search").select(), false] : null;
}

/** The key at this place on a US keyboard. Other layouts of Latin letters get only W, A and D by place. */
function keyByPlace({ key, code }) {
  const letter = /^Key([A-Z])$/.exec(code)?.[1].toLowerCase();
  if (/^[ -~]$/.test(key)) return letter in MOVES ? letter : null;
  return code === "Slash" ? "/" : letter;
}

/** Whether the control that has the focus needs this key for itself. */
function isForControl({ target, key }) {
  if (target.matches("select")) return key === " " || key.length > 1;
  if (target.matches(".written, #frames")) return /^Arrow(Up|Down)$/.test(key);
  return target.matches("#search") || (target.matches("button, summary") && key === " ");
}

export function listenForKeys(currentFlight) {
  let lastTime = 0;
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") event.target.blur();
    const isShortcut = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
    if (isShortcut || isForControl(event)) return;
    const flight = currentFlight();
    const [act, repeats] = bindingOf(event.key.toLowerCase(), flight) ?? bindingOf(keyByPlace(event), flight) ?? [];
    if (!act) return;
    event.preventDefault();
    // Repeats never queue up, or the drone would fly on after the key was let go.
    if (event.repeat && !(repeats && flight?.isIdle && event.timeStamp - lastTime > REPEAT_MS)) return;
    lastTime = event.timeStamp;
    act();
  });
  // After a click with the mouse, Space goes back to the flight. A button reached with Tab keeps it.
  addEventListener("click", (event) => event.detail && event.target.closest("button, summary")?.blur());
}

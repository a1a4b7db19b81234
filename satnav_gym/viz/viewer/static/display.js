// Puts a flight, and each view of it, on the page.

import { beginMap, drawMap } from "./map.js";
import { byId, element, tell } from "./page.js";

const ACTIONS = { STOP: "■ Stop", MOVE_FORWARD: "↑ Forward", TURN_LEFT: "← Left", TURN_RIGHT: "→ Right" };
const BLOCKED = {
  MOVE_FORWARD: "Blocked: the camera would leave the imagery",
  JUMP: "Blocked: the camera would leave the imagery there",
  CLIMB: "Blocked: it can climb no higher here",
  DESCEND: "Blocked: it can fly no lower",
};

export function showMode(mode) {
  document.body.dataset.showing = mode;
  for (const part of document.querySelectorAll("[data-modes]")) part.hidden = !part.dataset.modes.split(" ").includes(mode);
  for (const button of document.querySelectorAll("[data-mode]")) button.ariaPressed = button.dataset.mode === mode;
}

export function showFlight(flight) {
  document.title = `${flight.title} · SatNav viewer`;
  for (const id of ["title", "subtitle", "instruction"]) byId(id).textContent = flight[id] ?? "";
  byId("scrubber").max = flight.last_step ?? 0;
  byId("flight").hidden = false;
  beginMap(flight);
}

export function showView(flight, view) {
  byId("camera").src = view.camera;
  drawMap(flight, view);
  tell("blocked", view.blocked && BLOCKED[view.action]);
  const wantsAdvice = byId("hint").hidden || byId("hint").ariaPressed === "true";
  tell("advice", wantsAdvice && view.advice && `Expert: ${ACTIONS[view.advice]}`);

  Object.assign(byId("ending"), { hidden: !view.ending, className: view.ending?.name ?? "" });
  byId("ending-label").textContent = view.ending?.label ?? "";
  byId("ending-meaning").textContent = view.ending?.meaning ?? "";
  for (const button of document.querySelectorAll("[data-action]")) button.disabled = Boolean(view.ending);

  tell("choice", view.choice && `Policy: ${ACTIONS[view.choice]}`);
  const info = Object.entries(view.policy_info ?? {});
  const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  byId("policy-info").textContent = info.map(([name, value]) => `${name}: ${asText(value)}`).join("\n");
  byId("policy").hidden = !info.length;

  fill("measures", view.measures.map((row, index) => (flight.recorded ? [...row, flight.recorded[index]] : row)));
  const { lon, lat, altitude, heading } = view.pose;
  fill("pose", [
    ["Step", flight.last_step === undefined ? `${view.step}` : `${view.step} / ${flight.last_step}`],
    ["Heading", `${Math.round(heading) % 360}°`],
    ["Altitude", `${Number(altitude.toFixed(1))} m`],
    ["Lon", lon.toFixed(5)],
    ["Lat", lat.toFixed(5)],
  ]);
}

function fill(id, rows) {
  const cells = ([name, ...values]) => [element("th", {}, name), ...values.map((value) => element("td", {}, value))];
  byId(id).replaceChildren(...rows.map((row) => element("tr", {}, ...cells(row))));
}

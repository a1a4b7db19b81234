// Puts a flight, and each view of it, on the page.

import { beginMap, drawMap } from "./map.js";
import { ACTION_LABELS, byId, element, showText } from "./page.js";
import { showTurn } from "./turn.js";

const LONG_INSTRUCTION = 550; // characters, beyond which smaller type keeps it on a laptop's screen
const BLOCKED = {
  MOVE_FORWARD: "Blocked: the camera would leave the imagery",
  JUMP: "Blocked: the camera would leave the imagery there",
  CLIMB: "Blocked: it can climb no higher here",
  DESCEND: "Blocked: it can fly no lower",
};

export function showMode(mode, source, scenes) {
  document.body.dataset.showing = mode;
  for (const part of document.querySelectorAll("[data-modes]")) part.hidden = !part.dataset.modes.split(" ").includes(mode);
  for (const button of document.querySelectorAll("[data-mode]")) {
    button.ariaPressed = button.dataset.mode === mode;
    button.hidden = { run: !source?.is_run, free: !scenes.length }[button.dataset.mode] ?? !source;
  }
}

/** Given null, it clears the page of the last flight. */
export function showFlight(flight, warnings = []) {
  document.title = flight ? `${flight.title} · SatNav viewer` : "SatNav viewer";
  for (const id of ["title", "subtitle", "instruction"]) byId(id).textContent = flight?.[id] ?? "";
  byId("instruction").classList.toggle("long", byId("instruction").textContent.length > LONG_INSTRUCTION);
  showText("warning", [...warnings, ...(flight?.warnings ?? [])].join("\n"));
  byId("scrubber").max = flight?.last_step ?? 0;
  byId("flight").hidden = !flight;
  beginMap(flight ?? {});
}

export function showView(flight, view) {
  byId("camera").src = view.camera;
  drawMap(flight, view);
  showText("blocked", view.blocked && BLOCKED[view.action]);
  const wantsExpert = byId("hint").hidden || byId("hint").ariaPressed === "true";
  showText("expert-action", wantsExpert && view.expert_action && `Expert: ${ACTION_LABELS[view.expert_action]}`);

  Object.assign(byId("ending"), { hidden: !view.ending, className: view.ending?.name ?? "" });
  byId("ending-label").textContent = view.ending?.label ?? "";
  byId("ending-meaning").textContent = view.ending?.meaning ?? "";
  for (const button of document.querySelectorAll("[data-action]")) button.disabled = Boolean(view.ending);

  showText("choice", view.choice && `Policy: ${ACTION_LABELS[view.choice]}`);
  showTurn(flight.id, view);

  fill("measures", view.measures);
  const { lon, lat, altitude, heading } = view.pose;
  byId("step").textContent = flight.last_step === undefined ? view.step : `${view.step} / ${flight.last_step}`;
  fill("pose", [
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

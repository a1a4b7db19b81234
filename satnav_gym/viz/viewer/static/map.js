// The top-down map: lines over a picture of the ground, all in metres east and south.

import { byId, showText } from "./page.js";

const DART_SHARE = 0.02; // of the map's side
const [FIRST_RETRY_S, LONGEST_RETRY_S] = [1, 30];

let [shownGround, retryTimer] = [null, null];

function set(id, attributes) {
  for (const [name, value] of Object.entries(attributes)) byId(id).setAttribute(name, value);
}

const dots = (points) => ({ d: points.filter(Boolean).map((point) => `M${point}h0`).join("") });
const line = (points) => ({ points: points.join(" ") });

export function beginMap({ route = [], goal, radius = 0, recorded_end: recordedEnd }) {
  clearTimeout(retryTimer);
  set("route", line(route));
  set("route-edge", line(route));
  set("start", dots([route.length && [0, 0]]));
  set("goal", dots([goal]));
  set("radius", { cx: goal?.[0] ?? 0, cy: goal?.[1] ?? 0, r: radius });
  set("recorded-end", dots([recordedEnd]));
  byId("recorded-end-key").hidden = !recordedEnd;
}

/** Uses a new element, since the old picture would stay, in the wrong place, until the new one came. */
function loadGround(href, attempt = 0) {
  clearTimeout(retryTimer);
  const ground = byId("ground").cloneNode();
  ground.removeAttribute("href");
  byId("ground").replaceWith(ground);
  ground.onload = () => ground.isConnected && showText("map-status", null);
  ground.onerror = () => {
    if (!ground.isConnected) return;
    const waitS = Math.min(FIRST_RETRY_S * 2 ** attempt, LONGEST_RETRY_S);
    showText("map-status", `The map failed to load. Trying again in ${waitS} s.`);
    retryTimer = setTimeout(() => loadGround(href, attempt + 1), 1000 * waitS);
  };
  showText("map-status", "Loading the map…");
  ground.setAttribute("href", `${href}&attempt=${attempt}`);
}

export function drawMap({ id, trail, blocked_steps: blockedSteps }, { square, step, point, pose, footprint }) {
  const [x, y, side] = square;
  const href = `api/flights/${id}/ground.jpg?side=${side}`;
  if (shownGround !== href) {
    loadGround((shownGround = href));
    set("ground", { x, y, width: side, height: side });
    set("map", { viewBox: `${x} ${y} ${side} ${side}` });
    set("dart", { transform: `scale(${side * DART_SHARE})` });
    byId("scale").textContent = `${Math.round(side).toLocaleString()} m across`;
  }
  set("trail", line(trail.slice(0, step + 1)));
  set("trail-ahead", line(trail.slice(step).reverse())); // from the end, so that the dots stand still
  set("blocks", dots(blockedSteps.filter((at) => at <= step).map((at) => trail[at])));
  set("agent", { transform: `translate(${point}) rotate(${pose.heading})` });
  const [width, height] = footprint;
  set("footprint", { x: -width / 2, y: -height / 2, width, height });
}

export function pointOf({ clientX, clientY }) {
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(byId("map").getScreenCTM().inverse());
  return [x, y];
}

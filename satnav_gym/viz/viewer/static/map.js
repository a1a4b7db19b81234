// The top-down map: lines over a picture of the ground, all in metres east and south.

import { byId } from "./page.js";

const DART_SHARE = 0.02; // of the map's side

function set(id, attributes) {
  for (const [name, value] of Object.entries(attributes)) byId(id).setAttribute(name, value);
}

const dots = (points) => ({ d: points.filter(Boolean).map((point) => `M${point}h0`).join("") });
const line = (points) => ({ points: points.join(" ") });

export function beginMap({ route = [], goal, radius = 0, recorded_end: recordedEnd }) {
  set("route", line(route));
  set("route-edge", line(route));
  set("start", dots([route.length && [0, 0]]));
  set("goal", dots([goal]));
  set("radius", { cx: goal?.[0] ?? 0, cy: goal?.[1] ?? 0, r: radius });
  set("recorded-end", dots([recordedEnd]));
  byId("recorded-end-key").hidden = !recordedEnd;
}

export function drawMap({ id, trail, blocked_steps: blockedSteps }, { square, step, point, pose, footprint }) {
  const [x, y, side] = square;
  const href = `api/flights/${id}/ground.jpg?side=${side}`;
  if (byId("ground").getAttribute("href") !== href) {
    // A new element, since the old picture would stay, in the wrong place, until the new one came.
    const ground = byId("ground").cloneNode();
    ground.removeAttribute("href");
    byId("ground").replaceWith(ground);
    set("ground", { href, x, y, width: side, height: side });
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

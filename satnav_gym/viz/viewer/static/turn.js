// The panel beside the camera: what the model was shown and what it replied, or what another policy reported.

import { ACTION_LABELS, byId, element, showText } from "./page.js";

let shownTurn = null;

const asWritten = (reply) => (reply.trim() ? reply : "(empty)");

function thumbnail(flightId, step) {
  const href = `api/flights/${flightId}/frames/${step}.jpg`;
  const picture = element("img", { src: href, alt: `The frame at step ${step}`, loading: "lazy" });
  return element("a", { href, target: "_blank" }, picture, element("span", {}, step));
}

function message({ role, content }) {
  const part = (block) => (block.type === "image" ? element("mark", {}, `frame ${block.step}`) : block.text);
  return element("p", {}, element("small", {}, role), ...content.map(part));
}

function fillTurn(flightId, { number, count, turn, unparsed_before: unparsed, messages, expert_reply: expertReply }) {
  const costs = [
    turn.prompt_tokens !== null && `${turn.prompt_tokens.toLocaleString()} tokens in`,
    turn.completion_tokens !== null && `${turn.completion_tokens.toLocaleString()} out`,
    turn.latency_s !== null && `${turn.latency_s.toFixed(2)} s`,
  ];
  byId("turn-place").textContent = `Turn ${number + 1} of ${count}, at step ${turn.step}`;
  byId("turn-cost").textContent = costs.filter(Boolean).join(" · ");
  byId("reply").textContent = asWritten(turn.reply);
  const actions = turn.actions?.map((action) => element("li", {}, ACTION_LABELS[action] ?? action));
  byId("reply-actions").replaceChildren(...(actions ?? [element("li", { className: "unparsed" }, "Not parsed")]));
  showText("retries", unparsed.length && `Asked again after: ${unparsed.map((reply) => `“${asWritten(reply)}”`).join(", ")}`);
  byId("expert-reply").textContent = expertReply;
  byId("frames").replaceChildren(...turn.frames.map((step) => thumbnail(flightId, step)));
  const missing = element("p", {}, "The run does not store the chat format that this prompt was made from.");
  byId("prompt").replaceChildren(...(messages?.map(message) ?? [missing]));
}

export function showTurn(flightId, { step, turn, policy_info: info }) {
  byId("turn").hidden = !turn;
  // Filled once for each turn, so that scrolling and selected text survive the turn's queued actions.
  if (turn && shownTurn !== `${flightId} ${turn.number}`) fillTurn(flightId, turn);
  shownTurn = turn && `${flightId} ${turn.number}`;
  [...byId("reply-actions").children].forEach((item, index) => {
    item.ariaCurrent = Boolean(turn?.turn.actions) && index === step - turn.turn.step;
  });

  byId("policy").hidden = !info;
  if (!info) return;
  const line = ([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`;
  byId("policy-step").textContent = `At step ${info.step}`;
  byId("policy-info").textContent = Object.entries(info.values).map(line).join("\n");
}

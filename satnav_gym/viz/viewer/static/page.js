// Small helpers. Text only ever enters the page as text.

export const ACTION_LABELS = { STOP: "■ Stop", MOVE_FORWARD: "↑ Forward", TURN_LEFT: "← Left", TURN_RIGHT: "→ Right" };

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Shows the text, or hides the element if there is none. */
export function showText(id, text) {
  Object.assign(byId(id), { textContent: text || "", hidden: !text });
}

export async function request(path, method = "GET", body = undefined) {
  let response;
  try {
    response = await fetch(`api/${path}`, { method, body: JSON.stringify(body), keepalive: method === "DELETE" });
  } catch {
    throw new Error("The viewer's server does not answer. Is satnav-gym view still running?");
  }
  if (response.ok) return response.json();
  throw new Error(response.status === 400 ? (await response.json()).error : await response.text());
}

export const showError = (error) => showText("problem", error.message);

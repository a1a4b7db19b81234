// The table of every episode, a page at a time. Text only ever enters it as text.
const PAGE_SIZE = 25;
const byId = (id) => document.getElementById(id);
const { endings, rows } = JSON.parse(byId("data").textContent);
const texts = rows.map(([name, type, , , ...flights]) =>
  [name, type, ...flights.map((flight) => (flight ? endings[flight[0]][1] : ""))].join(" ").toLowerCase(),
);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function outcome(flight) {
  if (!flight) return element("td", "text", element("span", "note", "Not flown"));
  const [[name, label], toGoal] = [endings[flight[0]], flight[1]];
  return element("td", "text", element("span", `tag ${name}`, label), toGoal === null ? "" : ` ${toGoal.toFixed(1)} m`);
}

function line([name, type, route, , ...flights]) {
  const length = element("td", "", route === null ? "-" : `${route.toLocaleString("en")} m`);
  return element("tr", "", element("th", "", name), element("td", "text", type), length, ...flights.map(outcome));
}

function show(first) {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const isWanted = (row, index) => (row[3] || !byId("disputed").checked) && words.every((word) => texts[index].includes(word));
  const found = rows.filter(isWanted);
  const page = found.slice(first, first + PAGE_SIZE);
  byId("episodes").replaceChildren(...page.map(line));
  const [from, to, total] = [first + 1, first + page.length, found.length].map((number) => number.toLocaleString("en"));
  byId("count").textContent = found.length ? `${from}–${to} of ${total}` : "Nothing matches";
  Object.assign(byId("previous"), { disabled: first === 0, onclick: () => show(first - PAGE_SIZE) });
  Object.assign(byId("next"), { disabled: first + PAGE_SIZE >= found.length, onclick: () => show(first + PAGE_SIZE) });
}

byId("search").oninput = byId("disputed").onchange = () => show(0);
show(0);

// The table of every episode, the choice of runs to compare, and printing. Text only ever enters the page as text.
const [PAGE_SIZE, MAX_PRINTED] = [25, 1000];
const byId = (id) => document.getElementById(id);
const { endings, rows, texts: packedTexts } = JSON.parse(byId("data").textContent);
const keys = rows.map(([key]) => key);
const hasSplits = keys.some(([split]) => split !== keys[0][0]);
const headings = [...byId("episode-headings").children].map((cell) => cell.dataset.label);
const thousands = (number) => number.toLocaleString("en");
let [found, first, texts, closedBeforePrint] = [rows, 0, null, null];

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function resultCell(result) {
  if (!result) return element("td", "text", element("span", "note", "Not in this run"));
  const [[name, label], toGoal] = [endings[result[0]], result[1]];
  const distance = toGoal === null ? [] : [" ", element("span", "distance", `${toGoal.toFixed(1)} m`)];
  return element("td", "text", element("span", `tag ${name}`, label), ...distance);
}

function tableRow([key, type, route, ...results]) {
  const title = element("th", "", key.slice(hasSplits ? 0 : 1).join(" · "));
  const length = element("td", "", route === null ? "-" : `${thousands(route)} m`);
  const cells = [title, element("td", "text", type), length, ...results.map(resultCell)];
  cells.forEach((cell, column) => (cell.dataset.label = headings[column]));
  return element("tr", "", ...cells);
}

function showRows() {
  const isPrinting = closedBeforePrint !== null;
  const [start, size] = isPrinting ? [0, MAX_PRINTED] : [first, PAGE_SIZE];
  const page = found.slice(start, start + size);
  byId("episodes").replaceChildren(...page.map(tableRow));
  const range = `${thousands(start + 1)}–${thousands(start + page.length)} of ${thousands(found.length)}`;
  byId("count").textContent = found.length ? range : "Nothing matches";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE_SIZE >= found.length;
  const query = byId("search").value.trim();
  byId("printed").textContent = [
    query && `Only the episodes that match ${query}.`,
    byId("disagreeing").checked && "Only the episodes on which the runs disagree.",
    `${thousands(page.length)} of the report's ${thousands(rows.length)} episodes are printed.`,
    page.length < found.length && `Printing stops at ${thousands(MAX_PRINTED)} rows; search to print others.`,
  ].filter(Boolean).join(" ");
}

/** Whether the chosen pair of runs, or any two if none is chosen, differ in success. */
function isDisagreement([, , , ...results]) {
  const chosen = byId("against")?.value ? [byId("baseline").value, byId("against").value].map((run) => results[run]) : results;
  const successes = chosen.map((result) => result?.[2]);
  return successes.includes(0) && successes.includes(1);
}

function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function filterRows() {
  const unpacked = await (texts ??= unpack(packedTexts));
  found = search(byId("search").value, keys, unpacked).map((index) => rows[index]);
  if (byId("disagreeing").checked) found = found.filter(isDisagreement);
  turnTo(0);
}

function turnTo(row) {
  first = row;
  showRows();
}

function choosePair() {
  const [baseline, against] = [byId("baseline"), byId("against")];
  if (against.value === baseline.value) against.value = "";
  for (const option of against.options) option.disabled = option.value === baseline.value;
  for (const row of byId("pairings").tBodies[0].rows) {
    row.hidden = row.dataset.baseline !== baseline.value || ![row.dataset.run, ""].includes(against.value);
  }
  byId("baseline-name").textContent = baseline.selectedOptions[0].text;
  if (byId("disagreeing").checked) filterRows();
}

/** Paper can neither open a section nor turn a table's page. */
function setPrinting(isPrinting) {
  if (isPrinting) closedBeforePrint ??= document.querySelectorAll("details:not([open])");
  for (const section of closedBeforePrint ?? []) section.open = isPrinting;
  if (!isPrinting) closedBeforePrint = null;
  showRows();
}

byId("search").oninput = byId("disagreeing").onchange = filterRows;
byId("previous").onclick = () => turnTo(first - PAGE_SIZE);
byId("next").onclick = () => turnTo(first + PAGE_SIZE);
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
if (byId("baseline")) {
  byId("baseline").onchange = byId("against").onchange = choosePair;
  choosePair();
}
showRows();

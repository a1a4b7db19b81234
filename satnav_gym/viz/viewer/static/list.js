// The list at the side: one page of episodes, which the server searches, or of scenes.

import { byId, element, request } from "./page.js";

const PAGE_SIZE = 50;

export class List {
  #shownSource;
  #shownRows = "";

  constructor(contents, onPick) {
    [this.contents, this.onPick] = [contents, onPick];
    const text = (source, index) => (source.is_run ? `${index + 1}. ${source.short_name}` : source.name);
    byId("source").append(...contents.sources.map((source, index) => new Option(text(source, index), index)));
  }

  /** The page of the list that a state names, and where its episode or scene is in that list. */
  async find({ mode, source, episode, scene, search, outcome, page }) {
    if (mode !== "free") {
      const query = { source, episode, query: search, ending: outcome, ...(page ? { page: page - 1 } : {}) };
      return request(`episodes?${new URLSearchParams(query)}`);
    }
    const names = this.contents.scenes.filter((name) => name.toLowerCase().includes(search.trim().toLowerCase()));
    const position = names.indexOf(scene);
    const pageOf = (row) => Math.floor(Math.max(row, 0) / PAGE_SIZE);
    const shown = page ? Math.min(page - 1, pageOf(names.length - 1)) : pageOf(position);
    const rows = names.slice(shown * PAGE_SIZE, (shown + 1) * PAGE_SIZE).map((key) => ({ key, title: key }));
    return { total: names.length, page: shown, rows, next: names[(position + 1) % names.length] };
  }

  /** Sets the controls above the list. They are changed in place, so that they keep the focus. */
  showControls({ mode, source, search, outcome }) {
    const shown = mode === "free" ? null : this.contents.sources[source];
    if (shown !== this.#shownSource) {
      const option = ({ name, label, count }) => new Option(`${label} (${count.toLocaleString()})`, name);
      byId("outcome").replaceChildren(new Option("Any outcome", ""), ...(shown?.endings ?? []).map(option));
      this.#shownSource = shown;
    }
    Object.assign(byId("outcome"), { value: outcome, hidden: !shown?.endings.length });
    Object.assign(byId("source"), { value: source, hidden: !shown || this.contents.sources.length < 2 });
    Object.assign(byId("source-name"), { textContent: shown?.name, hidden: shown?.name === shown?.short_name });
    if (byId("search").value !== search) byId("search").value = search;
  }

  showRows({ total, page, rows }, currentKey) {
    const [first, list] = [page * PAGE_SIZE, byId("rows")];
    const [from, to, count] = [first + 1, first + rows.length, total].map((number) => number.toLocaleString());
    byId("count").textContent = total ? `${from}–${to} of ${count}` : "Nothing matches";
    byId("previous-page").disabled = page === 0;
    byId("next-page").disabled = first + rows.length >= total;
    if (JSON.stringify(rows) !== this.#shownRows) {
      this.#shownRows = JSON.stringify(rows);
      list.replaceChildren(...rows.map((row) => this.#item(row)));
      list.scrollTop = 0;
    }
    rows.forEach(({ key }, index) => {
      const item = list.children[index];
      item.firstChild.ariaCurrent = key === currentKey;
      if (key !== currentKey) return;
      // Not scrollIntoView, which on a phone would scroll the whole page away from the flight.
      const top = item.offsetTop - list.offsetTop;
      list.scrollTop = Math.min(Math.max(list.scrollTop, top + item.offsetHeight - list.clientHeight), top);
    });
  }

  #item({ key, title, type, preview, ending }) {
    const button = element("button", { onclick: () => this.onPick(key) }, element("span", {}, title));
    if (type) button.append(element("small", { className: "type" }, type));
    if (ending) button.append(element("small", { className: `outcome ${ending.name}` }, ending.label));
    if (preview) button.append(element("small", { className: "preview" }, preview));
    return element("li", {}, button);
  }
}

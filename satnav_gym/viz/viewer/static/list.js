// The list at the side: one page of episodes, which the server searches, or the scenes.

import { ask, byId, complain, element } from "./page.js";

const PAGE_SIZE = 50;
const TYPING_PAUSE_MS = 120;

export class List {
  #page = 0;
  #total = 0;
  #rows = [];
  #requests = 0;
  #current = null;

  constructor(contents, onPick, onShelf) {
    this.contents = contents;
    this.onPick = onPick;
    byId("shelf").append(...contents.shelves.map((shelf, index) => new Option(shelf.name, index)));
    byId("shelf").onchange = () => onShelf(Number(byId("shelf").value));
    byId("ending-filter").onchange = () => this.#load(0);
    byId("previous-page").onclick = () => this.#load(this.#page - 1);
    byId("next-page").onclick = () => this.#load(this.#page + 1);
    let timer;
    byId("search").oninput = () => {
      clearTimeout(timer);
      timer = setTimeout(() => this.#load(0), TYPING_PAUSE_MS);
    };
    byId("search").onkeydown = async (event) => {
      if (event.key !== "Enter" && event.key !== "Escape") return;
      event.preventDefault();
      clearTimeout(timer);
      event.target.blur();
      await this.#load(0);
      if (event.key === "Enter" && this.#rows.length) onPick(this.#rows[0].key);
    };
  }

  get firstKey() {
    return this.#rows[0]?.key;
  }

  /** Lists a shelf's episodes or, given null, the scenes. */
  async show(index) {
    if (index === this.index) return;
    if ((index === null) !== (this.index === null)) byId("search").value = "";
    this.index = index;
    const endings = this.contents.shelves[index]?.endings ?? [];
    const options = endings.map(({ name, label, count }) => new Option(`${label} (${count.toLocaleString()})`, name));
    byId("ending-filter").replaceChildren(new Option("Any outcome", ""), ...options);
    byId("ending-filter").hidden = !endings.length;
    Object.assign(byId("shelf"), { value: index, hidden: index === null || this.contents.shelves.length < 2 });
    await this.#load(0);
  }

  mark(key) {
    this.#current = key;
    byId("rows").querySelectorAll("button").forEach((button, row) => {
      button.ariaCurrent = this.#rows[row].key === key;
    });
  }

  async pickNext() {
    let row = this.#rows.findIndex(({ key }) => key === this.#current) + 1;
    if (row === this.#rows.length) {
      await this.#load((this.#page + 1) * PAGE_SIZE < this.#total ? this.#page + 1 : 0);
      row = 0;
    }
    if (!this.#rows.length) return;
    const list = byId("rows");
    list.scrollTop = list.children[row].offsetTop - list.offsetTop - list.clientHeight / 2;
    this.onPick(this.#rows[row].key);
  }

  async #load(page) {
    const request = ++this.#requests;
    const found = await this.#find(byId("search").value, page).catch(complain);
    if (!found || request !== this.#requests) return; // a slow answer must not replace a newer one
    [this.#page, this.#total, this.#rows] = [page, found.total, found.rows];
    const last = found.first + found.rows.length;
    const [from, to, total] = [found.first + 1, last, found.total].map((number) => number.toLocaleString());
    byId("count").textContent = found.total ? `${from}–${to} of ${total}` : "Nothing matches";
    byId("previous-page").disabled = page === 0;
    byId("next-page").disabled = last >= found.total;
    byId("rows").replaceChildren(...found.rows.map((row) => this.#item(row)));
    byId("rows").scrollTop = 0;
    this.mark(this.#current);
  }

  async #find(query, page) {
    if (this.index !== null) {
      const ending = byId("ending-filter").value;
      return ask(`episodes?${new URLSearchParams({ shelf: this.index, query, ending, page })}`);
    }
    const names = this.contents.scenes.filter((name) => name.toLowerCase().includes(query.trim().toLowerCase()));
    const first = page * PAGE_SIZE;
    return { total: names.length, first, rows: names.slice(first, first + PAGE_SIZE).map((key) => ({ key, title: key })) };
  }

  #item({ key, title, type, preview, ending }) {
    const button = element("button", { onclick: () => this.onPick(key) }, element("span", {}, title));
    if (type) button.append(element("small", { className: "type" }, type));
    if (ending) button.append(element("small", { className: `outcome ${ending.name}` }, ending.label));
    if (preview) button.append(element("small", { className: "preview" }, preview));
    return element("li", {}, button);
  }
}

// The console's tables, as /panels gives them. A click on a heading sorts by that column.

import { html, setText } from "./elements.js";

const FOLDED_ROWS = 8;

// Columns of these names get a look of their own, in whichever panel they are.
const STATEMENT = /statement$|^query$/;
const PROSE = /^(advice|detail|reason|note|problem)$/;
const LABEL = /^(role|state|verdict|finding)$/;
const IDENTIFIER = /(^|_)(pid|port|id)$/;
const LEVELS = [
  ["good", /^(primary|read|fine|ok)$/],
  ["bad", /^(down|refused)$|aborted|exceed/],
  ["warn", /idle in|pinned|too |held|unknown/],
];

function cellOf(column, value) {
  if (value === null || value === "") return html("td", { class: column.is_number ? "number quiet" : "quiet" }, "–");
  if (column.is_number) {
    return html("td", { class: "number" }, IDENTIFIER.test(column.name) ? value : Number(value).toLocaleString("en"));
  }
  if (STATEMENT.test(column.name)) return html("td", { class: "long" }, html("code", {}, value));
  if (LABEL.test(column.name)) {
    const [level] = LEVELS.find(([, pattern]) => pattern.test(value)) ?? [""];
    return html("td", {}, html("span", { class: `badge ${level}` }, value));
  }
  return html("td", PROSE.test(column.name) ? { class: "long" } : {}, value);
}

class Panel {
  order = null;
  isUnfolded = false;

  constructor({ topic, title, columns, if_empty: ifEmpty }) {
    this.headings = columns.map((column, i) => {
      const button = html("button", { type: "button" }, column.name.replaceAll("_", " "));
      button.addEventListener("click", () => this.sortBy(i));
      return html("th", { scope: "col", class: column.is_number ? "number" : "" }, button);
    });
    this.body = html("tbody");
    this.table = html("div", { class: "scroller", tabindex: 0, role: "region", "aria-label": title },
      html("table", {}, html("thead", {}, html("tr", {}, ...this.headings)), this.body));
    this.empty = html("p", { class: "quiet" }, ifEmpty);
    this.count = html("span", { class: "quiet" });
    this.fold = html("button", { type: "button", class: "fold" });
    this.fold.addEventListener("click", () => {
      this.isUnfolded = !this.isUnfolded;
      this.draw(this.data);
    });
    this.element = html("section", { id: topic.toLowerCase() },
      html("div", { class: "heading" }, html("h2", {}, title), this.count, html("code", { class: "quiet" }, `SHOW ${topic}`)),
      html("div", { class: "card panel" }, this.table, this.empty, this.fold));
  }

  sortBy(index) {
    const first = this.data.columns[index].is_number ? -1 : 1;
    this.order = { index, sign: this.order?.index === index ? -this.order.sign : first };
    for (const heading of this.headings) heading.removeAttribute("aria-sort");
    this.headings[index].setAttribute("aria-sort", this.order.sign > 0 ? "ascending" : "descending");
    this.draw(this.data);
  }

  sorted({ columns, rows }) {
    if (!this.order) return rows;
    const { index, sign } = this.order;
    const compare = columns[index].is_number ? (a, b) => a - b : (a, b) => (a ?? "").localeCompare(b ?? "");
    return [...rows].sort((a, b) => sign * compare(a[index], b[index]));
  }

  draw(data) {
    this.data = data;
    const { columns, rows, row_count: count } = data;
    const shown = this.sorted(data).slice(0, this.isUnfolded ? rows.length : FOLDED_ROWS);
    const content = JSON.stringify(shown);
    if (content !== this.content) {
      this.body.replaceChildren(...shown.map((row) => html("tr", {}, ...row.map((value, i) => cellOf(columns[i], value)))));
    }
    this.content = content;
    this.table.hidden = count === 0;
    this.empty.hidden = count > 0;
    this.fold.hidden = rows.length <= FOLDED_ROWS;
    setText(this.fold, this.isUnfolded ? "Show fewer" : `Show ${rows.length - FOLDED_ROWS} more`);
    setText(this.count, shown.length < count ? `${shown.length} of ${count}` : "");
  }
}

const panels = new Map();

export function forgetPanels() {
  panels.clear();
  document.getElementById("panels").replaceChildren();
}

export function drawPanels(list) {
  for (const data of list) {
    if (!panels.has(data.topic)) {
      panels.set(data.topic, new Panel(data));
      document.getElementById("panels").append(panels.get(data.topic).element);
    }
    panels.get(data.topic).draw(data);
  }
}

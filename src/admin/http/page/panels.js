// The console's tables, as /panels gives them. A click on a heading sorts by that column.

import { duration, html, setText } from "./elements.js";

const FOLDED_ROWS = 8;

// Columns of these names get a look of their own, in whichever panel they are.
const PER_SECOND = { us: 1e6, ms: 1e3, seconds: 1 };
const PROSE = /^(advice|reason|last_error|conditions)$/;
const LABEL = /^(role|state|verdict|finding)$/;
const IDENTIFIER = /(^|_)(pid|port|id)$/;
const LEVELS = [
  ["good", /^(primary|read|right size|fits the server|active|riding)$/],
  ["bad", /^(down|refused)$|aborted|exceed|cannot/],
  ["warn", /idle |pinned|too |limit|bottleneck/],
];

function badge(text) {
  const [level] = LEVELS.find(([, pattern]) => pattern.test(text)) ?? [""];
  return html("span", { class: `badge ${level}` }, text);
}

// A column's heading, the class of its cells, and what stands in one for a value.
function lookOf({ name, is_number: isNumber }) {
  const [, stem, unit] = name.match(/^(.*?)(?:_(us|ms|seconds))?$/);
  const look = (kind, show = (text) => text) => ({ title: stem.replaceAll("_", " "), kind, show });
  if (unit) return look("number", (text) => duration(text / PER_SECOND[unit]));
  if (isNumber) return look("number", IDENTIFIER.test(name) ? undefined : (text) => Number(text).toLocaleString("en"));
  if (name === "statement") return look("long", (text) => html("code", {}, text));
  if (LABEL.test(name)) return look("", badge);
  return look(PROSE.test(name) ? "long" : "");
}

const isBlank = (value) => value === null || value === "";

const cellOf = ({ title, kind, show }, value) =>
  html("td", { class: isBlank(value) ? `${kind} blank` : kind, "data-title": title }, isBlank(value) ? "–" : show(value));

class Panel {
  order = null;
  isUnfolded = false;

  constructor({ topic, title, columns, if_empty: ifEmpty }) {
    this.looks = columns.map(lookOf);
    this.headings = this.looks.map(({ title: name, kind }, i) => {
      const button = html("button", { type: "button" }, name);
      button.addEventListener("click", () => this.sortBy(i));
      return html("th", { scope: "col", class: kind }, button);
    });
    this.body = html("tbody");
    this.table = html("div", { class: "scroller", tabindex: 0, role: "region", "aria-label": title },
      html("table", {}, html("thead", {}, html("tr", {}, ...this.headings)), this.body));
    this.empty = html("p", { class: "quiet" }, ifEmpty ?? "");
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
    const first = this.looks[index].kind === "number" ? -1 : 1;
    this.order = { index, sign: this.order?.index === index ? -this.order.sign : first };
    for (const heading of this.headings) heading.removeAttribute("aria-sort");
    this.headings[index].setAttribute("aria-sort", this.order.sign > 0 ? "ascending" : "descending");
    this.draw(this.data);
  }

  sorted(rows) {
    if (!this.order) return rows;
    const { index, sign } = this.order;
    const isNumber = this.looks[index].kind === "number";
    const compare = (a, b) => (isNumber ? a - b : (a ?? "").localeCompare(b ?? ""));
    return [...rows].sort((a, b) => sign * compare(a[index], b[index]));
  }

  draw(data) {
    this.data = data;
    const { rows, row_count: count } = data;
    const shown = this.sorted(rows).slice(0, this.isUnfolded ? rows.length : FOLDED_ROWS);
    const content = JSON.stringify(shown);
    if (content !== this.content) {
      this.headings.forEach((heading, i) => (heading.hidden = shown.every((row) => isBlank(row[i]))));
      const cellsOf = (row) => row.flatMap((value, i) => (this.headings[i].hidden ? [] : cellOf(this.looks[i], value)));
      this.body.replaceChildren(...shown.map((row) => html("tr", {}, ...cellsOf(row))));
    }
    this.content = content;
    this.table.hidden = count === 0;
    this.empty.hidden = count > 0;
    this.element.hidden = count === 0 && data.if_empty === null;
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

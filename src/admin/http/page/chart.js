// A small chart over time. Its legend shows the latest values, or those under the pointer.

import { html, setText, svg } from "./elements.js";

export const LONGEST_SPAN = 300;
const SHORTEST_SPAN = 30;
const SIZE = 100;

function roundedUp(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * [1, 2, 3, 4, 6, 8, 10].find((step) => step * magnitude >= value * 0.999);
}

export class Chart {
  // A series has a name, a colour class and `read`, which gives a sample's value or null. Its shape is "line",
  // "limit", or "area", which is stacked on the areas before it. `least` is the lowest top of the scale.
  constructor({ title, series, format, least }) {
    Object.assign(this, { series, format, least, samples: [], pointer: null });
    this.paths = series.map(({ colour, shape }) => svg("path", { class: `${shape} ${colour}` }));
    this.values = series.map(() => html("b"));
    this.cursor = svg("line", { class: "cursor", y1: 0, y2: SIZE });
    this.top = html("span", { class: "scale" });
    this.when = html("span", { class: "quiet" });
    const plot = svg("svg", { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", "aria-hidden": true },
      svg("path", { class: "grid", d: [0, SIZE / 2, SIZE].map((y) => `M0 ${y}H${SIZE}`).join("") }),
      ...this.paths, this.cursor);
    this.element = html("figure", {},
      html("figcaption", {}, title, this.when),
      html("div", { class: "plot" }, plot, this.top),
      html("ul", { class: "legend" }, ...series.map(({ name, colour, shape }, i) =>
        html("li", { class: `${shape} ${colour}` }, `${name} `, this.values[i]))));

    plot.addEventListener("pointermove", (event) => {
      const { left, width } = plot.getBoundingClientRect();
      this.point(((event.clientX - left) / width) * SIZE);
    });
    plot.addEventListener("pointerleave", () => this.point(null));
  }

  get span() {
    return Math.max(SHORTEST_SPAN, this.samples.at(-1).time - this.samples[0].time);
  }

  x(sample) {
    return SIZE * (1 - (this.samples.at(-1).time - sample.time) / this.span);
  }

  // For each series, its lower and upper edge at each sample.
  edges() {
    let floor = this.samples.map(() => 0);
    return this.series.map(({ read, shape }) => {
      const lower = floor;
      if (shape !== "area") return { upper: this.samples.map(read) };
      floor = this.samples.map((sample, i) => lower[i] + (read(sample) ?? 0));
      return { lower, upper: floor };
    });
  }

  draw(samples) {
    this.samples = samples;
    const edges = this.edges();
    const top = roundedUp(Math.max(this.least, ...edges.flatMap(({ upper }) => upper)));
    const at = (value, i) => `${this.x(samples[i]).toFixed(2)} ${(SIZE * (1 - value / top)).toFixed(2)}`;
    const line = (values) =>
      values.map((value, i) => {
        if (value === null) return "";
        return (values[i - 1] ?? null) === null ? `M${at(value, i)}h0` : `L${at(value, i)}`;
      }).join("");
    edges.forEach(({ lower, upper }, i) => {
      const outline = line(upper) + (lower ? `L${lower.map(at).reverse().join("L")}Z` : "");
      // A line that never leaves zero would only colour the axis.
      this.paths[i].setAttribute("d", upper.some((value) => value > 0) ? outline : "");
    });
    setText(this.top, this.format(top));
    this.point(this.pointer);
  }

  point(x) {
    this.pointer = x;
    const distance = (sample) => Math.abs(this.x(sample) - (x ?? SIZE));
    const sample = this.samples.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    for (const end of ["x1", "x2"]) this.cursor.setAttribute(end, this.x(sample));
    this.cursor.classList.toggle("shown", x !== null);
    setText(this.when, x === null ? `last ${Math.round(this.span)} s` : new Date(sample.time * 1000).toLocaleTimeString());
    this.series.forEach(({ read }, i) => setText(this.values[i], this.format(read(sample))));
  }
}

// The summary and a card of charts for each pool, from successive readings of /status.

import { Chart, LONGEST_SPAN } from "./chart.js";
import { amount, duration, html, percent, setText } from "./elements.js";

const MOST_CARDS = 12;
const NEARLY_FULL = 0.8;

const sum = (values) => values.reduce((total, value) => total + value, 0);
const errorsOf = (subject) => sum(Object.values(subject.errors_total));

// As Prometheus' histogram_quantile, over what was counted between two readings.
function quantile(fraction, bounds, now, before) {
  const counts = now.buckets.map((count, i) => count - before.buckets[i]);
  const rank = fraction * counts.at(-1);
  if (!(rank > 0)) return null;
  const i = counts.findIndex((count) => count >= rank);
  if (i === bounds.length) return bounds.at(-1);
  const [low, below] = i > 0 ? [bounds[i - 1], counts[i - 1]] : [0, 0];
  return low + ((bounds[i] - low) * (rank - below)) / (counts[i] - below);
}

function sampleOf(status, now, before, elapsed) {
  const rate = (read) => (before ? (read(now) - read(before)) / elapsed : null);
  const timing = (name, fraction) => (before ? quantile(fraction, status.bucket_bounds, now[name], before[name]) : null);
  return {
    time: status.time,
    servers: now.servers,
    size: now.pool_size || null,
    waiting: now.waiting_clients,
    clients: now.clients,
    queries: rate((pool) => pool.queries_total),
    rides: rate((pool) => pool.rides_total),
    errors: rate((pool) => errorsOf(pool) + pool.server_errors_total),
    wait: timing("wait_seconds", 0.95),
    query: timing("query_seconds", 0.95),
    transaction: timing("transaction_seconds", 0.95),
  };
}

const series = (name, colour, shape, read) => ({ name, colour, shape, read });

const CHARTS = [
  { title: "Server connections", format: amount, least: 1, series: [
    series("active", "blue", "area", (s) => s.servers.active),
    series("pinned", "violet", "area", (s) => s.servers.pinned),
    series("idle", "grey", "area", (s) => s.servers.idle + s.servers.other),
    series("size", "ink", "limit", (s) => s.size),
  ] },
  { title: "Clients", format: amount, least: 1, series: [
    series("waiting", "amber", "area", (s) => s.waiting),
    series("connected", "blue", "line", (s) => s.clients),
  ] },
  { title: "Per second", format: amount, least: 1, series: [
    series("queries", "blue", "line", (s) => s.queries),
    series("shared", "green", "line", (s) => s.rides),
    series("errors", "red", "line", (s) => s.errors),
  ] },
  { title: "95th percentile", format: duration, least: 0.001, series: [
    series("wait", "amber", "line", (s) => s.wait),
    series("query", "blue", "line", (s) => s.query),
    series("transaction", "violet", "line", (s) => s.transaction),
  ] },
];

function badgesOf(pool) {
  const badge = (level, text) => html("span", { class: `badge ${level}` }, text);
  return [
    pool.leaking_clients > 0 && badge("bad", `${pool.leaking_clients} leaking`),
    pool.waiting_clients > 0 &&
      badge("warn", `${pool.waiting_clients} waiting, up to ${duration(pool.longest_wait_seconds)}`),
    pool.pool_size > 0 &&
      badge(pool.saturation_ratio > NEARLY_FULL ? "warn" : "", `${percent(pool.saturation_ratio)} in use`),
  ].filter(Boolean);
}

class Pool {
  samples = [];

  constructor({ database, user }) {
    const isTheRest = database === "*" && user === "*";
    [this.name, this.user] = isTheRest ? ["All other pools", "past metrics_max_pools"] : [database, user];
  }

  take(status, figures, elapsed) {
    this.samples = this.samples.filter(({ time }) => status.time - time <= LONGEST_SPAN);
    this.samples.push(sampleOf(status, figures, this.figures, elapsed));
    this.figures = figures;
  }

  // Decides which pools get a card when there are too many.
  get urgency() {
    const recent = this.samples.slice(-30);
    return (this.figures.leaking_clients > 0) + recent.some((s) => s.waiting > 0) + recent.some((s) => s.clients > 0 || s.queries > 0);
  }

  card() {
    if (!this.element) {
      this.charts = CHARTS.map((chart) => new Chart(chart));
      this.badges = html("div", { class: "badges" });
      this.element = html("article", { class: "card pool" },
        html("div", { class: "heading" }, html("h3", {}, this.name), html("span", { class: "quiet" }, this.user), this.badges),
        html("div", { class: "charts" }, ...this.charts.map((chart) => chart.element)));
    }
    this.badges.replaceChildren(...badgesOf(this.figures));
    for (const chart of this.charts) chart.draw([...this.samples]);
    return this.element;
  }
}

const pools = new Map();
let latest = null;
let processErrorRate = null;

export function forgetPools() {
  pools.clear();
  latest = null;
  for (const id of ["summary", "pool-list"]) document.getElementById(id).replaceChildren();
}

export function takeStatus(status) {
  if (latest && (latest.process.start_time_seconds !== status.process.start_time_seconds || status.time <= latest.time)) {
    forgetPools();
  }
  const elapsed = status.time - latest?.time;
  for (const figures of status.pools) {
    const key = JSON.stringify([figures.database, figures.user]);
    if (!pools.has(key)) pools.set(key, new Pool(figures));
    pools.get(key).take(status, figures, elapsed);
  }
  processErrorRate = latest && (errorsOf(status.process) - errorsOf(latest.process)) / elapsed;
  latest = status;
}

function drawSummary() {
  const total = (read) => sum([...pools.values()].map((pool) => read(pool.figures, pool.samples.at(-1))));
  const rate = (name) => (processErrorRate === null ? null : total((_, sample) => sample[name]));
  const { client_connections: clients, max_client_connections: most } = latest.process;
  const [waiting, leaking] = [total((pool) => pool.waiting_clients), total((pool) => pool.leaking_clients)];
  const longest = Math.max(0, ...latest.pools.map((pool) => pool.longest_wait_seconds));
  const errors = processErrorRate === null ? null : rate("errors") + processErrorRate;
  const tiles = [
    ["Queries per second", amount(rate("queries")), `${percent(rate("rides") / rate("queries") || 0)} shared a connection`],
    ["Clients", amount(clients), `of at most ${amount(most)}`, clients > most * NEARLY_FULL && "warn"],
    ["Servers in use", amount(total(({ servers }) => servers.active + servers.pinned)),
      `of ${amount(total(({ servers }) => sum(Object.values(servers))))} open`],
    ["Waiting", amount(waiting), waiting > 0 ? `up to ${duration(longest)}` : "no queue", waiting > 0 && "warn"],
    ["Errors per second", amount(errors), "pooler and server", errors > 0 && "bad"],
    ["Leaks", amount(leaking), "held idle too long", leaking > 0 && "bad"],
  ];
  document.getElementById("summary").replaceChildren(...tiles.map(([name, value, note, level]) =>
    html("div", { class: `card tile ${level || ""}` },
      html("dt", {}, name), html("dd", {}, value), html("dd", { class: "quiet" }, note))));
}

export function drawPools() {
  if (!latest) return;
  drawSummary();
  const wanted = document.getElementById("filter").value.trim().toLowerCase();
  const byName = (a, b) => a.name.localeCompare(b.name) || a.user.localeCompare(b.user);
  const shown = [...pools.values()]
    .filter(({ name, user }) => `${name} ${user}`.toLowerCase().includes(wanted))
    .sort((a, b) => b.urgency - a.urgency || byName(a, b))
    .slice(0, MOST_CARDS)
    .sort(byName);
  setText(document.getElementById("pool-count"), shown.length < pools.size ? `${shown.length} of ${pools.size}` : "");

  const list = document.getElementById("pool-list");
  const cards = shown.map((pool) => pool.card());
  if (cards.length === 0) cards.push(html("p", { class: "card quiet" }, wanted ? "No pool matches." : "No client has connected yet."));
  if (cards.length !== list.children.length || cards.some((card, i) => card !== list.children[i])) list.replaceChildren(...cards);
}

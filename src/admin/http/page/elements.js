// Making elements, and writing numbers for people. Text only ever becomes text nodes, never markup.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Leaves equal text alone, so that a selection in it survives.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const NOTHING = "–";
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function amount(value) {
  if (value === null) return NOTHING;
  return compact.format(value < 10 ? Math.round(value * 10) / 10 : value).replace("K", "k");
}

export const percent = (ratio) => (ratio === null ? NOTHING : `${Math.round(ratio * 100)}%`);

const UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"], [1e-3, "ms"], [1e-6, "µs"]];

export function duration(seconds) {
  if (seconds === null) return NOTHING;
  const [size, unit] = UNITS.find(([least]) => seconds >= least) ?? [];
  return unit ? `${amount(seconds / size)} ${unit}` : "0";
}

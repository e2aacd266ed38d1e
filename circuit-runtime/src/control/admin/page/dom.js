// Elements. Names and keys come from outside, so every string enters the page as a text node.

const byId = (id) => document.getElementById(id);

/** Flattens lists of children, and leaves out those that a condition has made false. */
const present = (children) => children.flat(Infinity).filter(Boolean);

function make(tag, attributes, ...children) {
  const isDrawn = tag === "svg" || tag === "polyline";
  const element = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...present(children));
  return element;
}

/** Changes only what differs, so that a refresh keeps the focus, a selection and a scroll position. */
function patch(parent, wanted) {
  const identity = (node) => `${node.nodeName} ${node.dataset?.id}`;
  const spare = new Map();
  for (const node of parent.childNodes) spare.set(identity(node), [...(spare.get(identity(node)) ?? []), node]);
  const nodes = wanted.map((node) => update(spare.get(identity(node))?.shift(), node));
  [...spare.values()].flat().forEach((node) => node.remove());
  nodes.forEach((node, index) => parent.childNodes[index] === node || parent.insertBefore(node, parent.childNodes[index] ?? null));
}

function update(old, node) {
  if (!old || old.isEqualNode(node)) return old ?? node;
  if (old instanceof Text) return Object.assign(old, { data: node.data });
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name) && name !== "tabindex") old.removeAttribute(name);
  for (const { name, value } of node.attributes) old.setAttribute(name, value);
  patch(old, [...node.childNodes]);
  return old;
}

const fill = (id, ...children) => patch(byId(id), [...make("div", {}, children).childNodes]);

/** Fills a part of the page that is hidden while it has nothing to say. */
function fillOrHide(id, ...children) {
  fill(id, children);
  byId(id).hidden = !byId(id).firstChild;
}

const focusLink = (href, options) => [...document.links].find((it) => it.getAttribute("href") === href)?.focus(options);

const text = (...children) => make("p", {}, children);
const dim = (...children) => make("span", { class: "dim" }, children);
const bad = (...children) => make("span", { class: "bad" }, children);
const foreign = (string) => make("bdi", {}, string);
const pill = (kind, label = words(kind)) => make("span", { class: `pill ${kind}` }, label);
const list = (items) => items?.length && make("ul", {}, items.map((it) => make("li", {}, it)));
const row = (id, ...cells) => make("tr", { "data-id": id }, cells.map((cell) => make("td", {}, cell)));
const rows = (items) => make("div", { class: "rows" }, make("table", {}, items));
const table = (id, heading, items) =>
  items?.length && make("div", { id, "data-id": id }, make("h3", {}, heading), rows(items));

const query = ({ name, key }) => new URLSearchParams(typeof key === "string" ? { name, key } : { name });
const link = (target, label = title(target)) => make("a", { href: `#${query(target)}` }, foreign(label));


// A page is described anew on each change, and only what differs is written. So focus, selection and scrolling stay.
// Strings always become text nodes, so an id or a title is never markup.

const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = ["value", "checked"];
const described = new WeakMap();
let draw = () => {},
  isDue = false;

// A child that is null or false keeps its place, so that its siblings keep their nodes.
export const h = (tag, attributes = {}, ...children) => ({
  tag,
  attributes,
  children: children
    .flat(Infinity)
    .map((child) => (child?.tag ? child : child == null || child === false ? "" : String(child))),
});

export function mount(root, describe) {
  draw = () => patchChildren(root, describe());
  draw();
}

export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    draw();
  });
}

function patchChildren(parent, children) {
  children.forEach((child, place) => {
    let node = parent.childNodes[place];
    if (!node || !fits(node, child)) {
      const made = create(child, parent);
      node ? node.replaceWith(made) : parent.append(made);
      node = made;
    }
    if (child.tag) patchElement(node, child);
    else if (node.data !== child) node.data = child;
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

const fits = (node, child) => node.localName === child.tag && described.get(node)?.key === child.attributes?.key;

function create({ tag }, parent) {
  if (!tag) return document.createTextNode("");
  return tag === "svg" || parent.namespaceURI === SVG
    ? document.createElementNS(SVG, tag)
    : document.createElement(tag);
}

// Such a date or number reads as empty, or as a year such as 0020, and must not be overwritten.
const isHalfTyped = (node) =>
  node === document.activeElement &&
  (node.validity?.badInput || (node.type === "date" && node.validity.rangeUnderflow));

function patchElement(node, { attributes, children }) {
  const before = described.get(node) ?? {};
  described.set(node, attributes);
  for (const name of Object.keys({ ...before, ...attributes })) {
    const value = attributes[name];
    if (name === "key" || PROPERTIES.includes(name) || value === before[name]) continue;
    if (name.startsWith("on")) node[name] = value;
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : value);
  }
  patchChildren(node, children);
  for (const name of PROPERTIES.filter((name) => name in attributes)) {
    if (!isHalfTyped(node) && (String(node[name]) !== String(attributes[name]) || !(name in before)))
      node[name] = attributes[name];
  }
}

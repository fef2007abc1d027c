// Building the page. Strings always become text nodes, so an id or a title is never markup.

export const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const quiet = (text) => html("p", { class: "quiet" }, text);

export const card = (title, ...children) => html("div", { class: "card" }, html("h2", {}, title), ...children);

export function table(header, rows) {
  const row = (tag, cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, cell)));
  return html("div", { class: "scroll" }, html("table", {}, row("th", header), ...rows.map((cells) => row("td", cells))));
}

export const minuteOf = (iso) => iso.slice(0, 16).replace("T", " ");

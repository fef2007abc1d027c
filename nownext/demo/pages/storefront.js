// The shop's pages. Every use of `nownext` here is what a real shop would write.
const COLOURS = { breakfast: "goldenrod", lunch: "seagreen", evening: "slateblue", brunch: "hotpink", barbecue: "tomato" };
const products = await (await fetch("/products.json")).json();
const main = document.querySelector("main");
const agreed = localStorage.getItem("agreed") === "yes";
const cart = () => JSON.parse(localStorage.getItem("cart") ?? "[]");
const money = (amount) => `£${amount.toFixed(2)}`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
const note = (text) => element("p", { className: "note" }, text);
const button = (text, onclick) => element("button", { onclick }, text);

function table(headings, rows) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  return element("table", {}, row("th", headings), ...rows.map((cells) => row("td", cells)));
}

function picture(id) {
  const colour = COLOURS[products[id]?.shelf] ?? "grey";
  const initial = (products[id]?.title ?? id)[0];
  return element("div", { className: "picture", style: `--shelf: ${colour}`, ariaHidden: "true" }, initial);
}

function card(id, title, price) {
  const link = { className: "card", href: `/product?id=${encodeURIComponent(id)}` };
  return element("a", link, picture(id), element("b", {}, title), element("span", {}, price ? money(price) : ""));
}

function saveCart(ids) {
  localStorage.setItem("cart", JSON.stringify(ids));
  document.querySelector("#cart").textContent = `Cart (${ids.length})`;
}

async function showList(heading, scenario, ask) {
  const section = main.appendChild(element("section", { id: "recommended" }, element("h2", {}, heading)));
  if (!agreed) return section.append(note("Agree above to see this list."));
  const list = await ask({ scenario });
  if (list.error) return section.append(note(`There is no list: ${list.error}.`));
  const cards = list.items.map((item) => {
    const link = card(item.item_id, item.title ?? item.item_id, item.attributes?.price);
    link.onclick = () => nownext.click(list, item.item_id);
    return link;
  });
  const origin = list.source === "popular" ? "Popular items, until you look at something" : "Made for you";
  section.append(note(`${origin}. Scenario: ${scenario}.`), element("div", { className: "cards" }, ...cards));
}

function homePage() {
  showList("For you", "home", nownext.recommend);
  for (const shelf of new Set(Object.values(products).map((product) => product.shelf))) {
    const own = Object.entries(products).filter(([, product]) => product.shelf === shelf);
    const cards = element("div", { className: "cards" }, ...own.map(([id, { title, price }]) => card(id, title, price)));
    main.append(element("section", { className: "shelf" }, element("h2", {}, shelf), cards));
  }
}

function productPage() {
  const id = new URLSearchParams(location.search).get("id");
  if (!Object.hasOwn(products, id)) return main.append(element("h1", {}, "No such product"));
  const { title, brand, price } = products[id];
  const add = button("Add to cart", () => {
    nownext.track(id, "cart");
    saveCart([...cart(), id]);
    location.href = "/cart";
  });
  const details = element("div", {}, element("h1", {}, title), element("p", {}, `${brand}, ${money(price)}`), add);
  main.append(element("section", { className: "product" }, picture(id), details));
  nownext.track(id, "view");
  showList("You may also like", "product", (options) => nownext.similar(id, options));
}

function cartPage() {
  const ids = cart();
  main.append(element("h1", {}, "Your cart"));
  if (!ids.length) return main.append(element("p", {}, "It is empty."));
  const total = ids.reduce((sum, id) => sum + products[id].price, 0);
  const lines = ids.map((id) => [products[id].title, money(products[id].price)]);
  main.append(table(["Item", "Price"], lines), button(`Order for ${money(total)}`, order));
  showList("Goes well with it", "cart", (options) => nownext.complements(ids, options));
}

// A page cannot send money to nownext. The shop's server does that.
async function order({ target }) {
  target.disabled = true;
  const body = JSON.stringify({ visitor_id: nownext.visitorId(), item_ids: cart() });
  if (agreed && !(await fetch("/orders", { method: "POST", body })).ok) {
    return target.replaceWith(note("The order failed. Load the page again."));
  }
  saveCart([]);
  const link = element("a", { href: "/placements" }, "See which list earned it");
  main.replaceChildren(element("h1", {}, "Thank you"), element("p", {}, "Your order is made up, too. ", link, "."));
}

async function placementsPage() {
  main.append(element("h1", {}, "Placements"), note("What the shop's owner sees. It comes from GET /placements."));
  const { placements, detail } = await (await fetch("/placements.json")).json();
  if (!placements?.length) return main.append(element("p", {}, detail ?? "No list has been shown yet."));
  const rows = placements.map((own) => [own.scenario ?? "none", own.route, own.lists, own.clicked_lists, money(own.revenue)]);
  main.append(table(["Scenario", "Route", "Lists", "Clicked", "Revenue"], rows));
}

document.querySelector("#consent").hidden = agreed;
document.querySelector("#forget").hidden = !agreed;
document.querySelector("#agree").onclick = () => {
  localStorage.setItem("agreed", "yes");
  location.reload();
};
document.querySelector("#forget").onclick = () => {
  nownext.logout();
  saveCart([]);
  location.href = "/";
};
nownext.consent(agreed);
saveCart(cart().filter((id) => Object.hasOwn(products, id)));
({ "/": homePage, "/product": productPage, "/cart": cartPage, "/placements": placementsPage })[location.pathname]();

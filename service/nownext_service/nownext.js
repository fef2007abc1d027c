// nownext in a shop's pages: <script src="https://HOST/nownext.js" data-key="PUBLIC_KEY"></script>
// It stores and sends nothing until the page calls nownext.consent(true). No call throws.
(() => {
  "use strict";
  const tag = document.currentScript;
  const base = tag.dataset.url ? new URL(tag.dataset.url.replace(/\/?$/, "/"), location.href) : tag.src;
  const query = `?key=${encodeURIComponent(tag.dataset.key ?? "")}`;
  const VISITOR = "nownext.visitor";
  const SESSION = "nownext.session"; // Its removal logs out the other tabs, and the pages behind "back".
  const RETRY_SECONDS = [1, 4, 15];
  const LIST_SECONDS = 5;

  let agreed = false;
  let token = null; // Never stored, so a page that does not call login() knows no user.
  let session = null;
  let sending = Promise.resolve(); // Settles when all that was sent has had an answer.

  const memory = new Map(); // For a browser that refuses storage.
  function read(name) {
    try {
      return localStorage.getItem(name) ?? memory.get(name);
    } catch {
      return memory.get(name);
    }
  }
  function write(name, value) {
    try {
      localStorage.setItem(name, value);
    } catch {
      memory.set(name, value);
    }
    return value;
  }
  function remove(name) {
    memory.delete(name);
    try {
      localStorage.removeItem(name);
    } catch {}
  }

  const hex = (byte) => byte.toString(16).padStart(2, "0");
  const randomId = () => Array.from(crypto.getRandomValues(new Uint8Array(16)), hex).join("");
  const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  const mayPass = (reply) => reply.status === 0 || reply.status === 429 || reply.status >= 500;

  // The user's token, or else the visitor's id. It is null without consent.
  function identity() {
    if (!agreed) return null;
    if (token && read(SESSION) !== session) token = null;
    if (token) return { user_token: token };
    return { user_id: read(VISITOR) ?? write(VISITOR, `nnv_${randomId()}`) };
  }
  const isStill = (who) => JSON.stringify(identity()) === JSON.stringify(who);

  // JSON as plain text needs no preflight. With `keepalive`, a request outlives its page.
  async function post(path, body, options = { keepalive: true }) {
    let reply;
    try {
      const request = { method: "POST", body: JSON.stringify(body), credentials: "omit", ...options };
      const response = await fetch(new URL(path + query, base), request);
      reply = { status: response.status, body: await response.json().catch(() => ({ code: "unreachable" })) };
    } catch {
      reply = { status: 0, body: { code: "unreachable", detail: "No answer. Is this site in --allow-origin?" } };
    }
    const problem = reply.body.code ? reply.body : reply.body.rejected?.[0];
    if (problem && problem.code !== "visitor_merged") console.warn(`nownext: ${path}:`, problem.detail ?? problem.code);
    return reply;
  }

  function listsWaitFor(work) {
    sending = Promise.all([sending, work]).then(() => {});
  }

  async function deliver(path, body) {
    const first = post(path, body);
    listsWaitFor(first);
    let reply = await first;
    for (const seconds of RETRY_SECONDS) {
      if (!mayPass(reply)) break;
      await pause(seconds * (0.5 + Math.random()));
      if (!agreed) break;
      reply = await post(path, body);
    }
    return reply;
  }

  async function send(fields, mayRenew = true) {
    const who = identity();
    if (!who) return false;
    const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
    const event = { ...fields, user_id: who.user_id, timezone: timeZone, event_id: randomId() };
    const { body } = await deliver("events", { events: [event], user_token: who.user_token });
    if (body.code === "visitor_merged" && mayRenew && isStill(who)) {
      remove(VISITOR); // The shop's server has merged this id, so it is a user's now.
      return send(fields, false);
    }
    return body.accepted + body.duplicates > 0;
  }

  async function list(path, fields, mayRepeat = true) {
    await Promise.race([sending, pause(1)]); // So that the list follows what the visitor just did.
    const who = identity();
    if (!who) return { items: [], error: "no_consent" };
    const { body } = await post(path, { ...fields, ...who }, { signal: AbortSignal.timeout(LIST_SECONDS * 1000) });
    if (!isStill(who)) {
      // It may be the last person's list.
      return mayRepeat ? list(path, fields, false) : { items: [], error: "user_changed" };
    }
    return body.items ? body : { items: [], error: body.code };
  }

  async function startSession() {
    if (!agreed || !token) return;
    session = read(SESSION) ?? write(SESSION, randomId());
    const merge = { from_user_id: read(VISITOR), user_token: token };
    if (!merge.from_user_id) return;
    remove(VISITOR); // At once, so that the next person cannot get it, whatever becomes of the merge.
    // The visitor's events must arrive first.
    const merging = Promise.race([sending, pause(1)]).then(() => agreed && deliver("users/merge", merge));
    listsWaitFor(merging);
    await merging;
  }

  function forget() {
    remove(VISITOR);
    remove(SESSION);
  }

  window.nownext = {
    consent(given) {
      const before = agreed;
      agreed = given === true;
      if (!agreed) forget();
      else if (!before) startSession();
    },
    login(userToken) {
      token = userToken || null;
      return startSession();
    },
    logout() {
      token = null;
      forget();
    },
    visitorId: () => identity()?.user_id ?? null,
    track: (itemId, type) => send({ item_id: itemId, type }),
    click: (from, itemId, type = "click") => send({ item_id: itemId, type, request_id: from?.request_id }),
    recommend: (options) => list("recommend", options),
    similar: (itemId, options) => list("similar", { ...options, item_id: itemId }),
    complements: (itemIds, options) => list("complements", { ...options, item_ids: itemIds }),
  };
})();

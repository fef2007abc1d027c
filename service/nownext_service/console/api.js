// Calls to the service, and the banner for what goes wrong with them.

import { byId } from "./dom.js";

let key = "";

export function useKey(given) {
  key = given.trim();
}

export async function call(method, path, body) {
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const reply = await fetch(path, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The service does not answer.");
  });
  const content = await reply.json().catch(() => ({}));
  if (["unauthorized", "forbidden"].includes(content.code)) {
    byId("key-form").hidden = false;
    if (!key) throw new Error("");
  }
  if (!reply.ok) throw new Error(content.detail ?? `The service answered ${reply.status}.`);
  return content;
}

export async function showingErrors(work) {
  let message = "";
  try {
    await work();
  } catch (error) {
    message = error.message;
  }
  byId("error").textContent = message;
  byId("error").hidden = !message;
}

export function onSubmit(id, work) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    work();
  });
}

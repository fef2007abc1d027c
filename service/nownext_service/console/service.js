// One call to the service.

const TIMEOUT_SECONDS = 10;
const STALE_CODES = ["stale_revision", "already_exists", "already_rolled_back"];
let key = "";

export const hasKey = () => Boolean(key);

export function useKey(given) {
  key = given.trim();
}

export const pathTo = (collection, name) => `${collection}/${encodeURIComponent(name)}`;
export const query = (path, parts) => `${path}?${new URLSearchParams(parts)}`;

const failure = (message, more) => Object.assign(new Error(message), more);

// Returns the reply's `data`, and its ETag as `tag`. With a `tag`, the call is conditional: null means "if absent".
// A failure has a `message`, and the service's `code` and `field`. With `isUnknown`, the call may still have worked.
export async function call(method, path, { body, tag, admin = false, seconds = TIMEOUT_SECONDS, signal } = {}) {
  const needed = admin ? "the admin key (NOWNEXT_ADMIN_KEY)" : "the API key (NOWNEXT_API_KEY) or the admin key";
  const refusal = (cause) => failure(`${cause}This needs ${needed}.`, { needsKey: true });
  if (/[^ -\xff]/.test(key)) throw refusal("That is not a valid key. ");
  const headers = {
    "Content-Type": "application/json",
    ...(key && { Authorization: `Bearer ${key}` }),
    ...(tag && { "If-Match": tag }),
    ...(tag === null && { "If-None-Match": "*" }),
  };
  const timeout = AbortSignal.timeout(1000 * seconds);
  let reply, data;
  try {
    reply = await fetch(path, {
      method,
      headers,
      body: JSON.stringify(body),
      cache: "no-store",
      signal: AbortSignal.any([timeout, signal ?? timeout]),
    });
    data = await reply.json();
  } catch {
    let cause = reply
      ? `The service answered ${reply.status}, and not with its own reply.`
      : "The service does not answer.";
    if (timeout.aborted) cause = `Timeout: the service did not answer within ${seconds} seconds.`;
    throw failure(cause, { isUnknown: true });
  }
  if (data.code === "unauthorized") throw refusal(key ? "That is not a valid key. " : "");
  if (data.code === "forbidden") throw refusal("That is the API key. ");
  if (reply.ok) return { data, tag: reply.headers.get("ETag") };
  throw failure(data.detail ?? `The service answered ${reply.status}.`, {
    code: data.code,
    field: data.field,
    isUnknown: reply.status >= 500,
    isStale: STALE_CODES.includes(data.code),
  });
}

// One call to the service.

const TIMEOUT_SECONDS = 10;
let key = "";

export const hasKey = () => Boolean(key);

export function useKey(given) {
  key = given.trim();
}

// A failure has a `message`, and the service's `code` and `field` if it answered.
export async function call(method, path, body, { admin = false, signal } = {}) {
  const failure = (message, more) => Object.assign(new Error(message), more);
  const needed = admin ? "the admin key (NOWNEXT_ADMIN_KEY)" : "the API key (NOWNEXT_API_KEY) or the admin key";
  const refusal = (cause) => failure(`${cause}This needs ${needed}.`, { needsKey: true });
  if (/[^ -\xff]/.test(key)) throw refusal("That is not a valid key. ");
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const timeout = AbortSignal.timeout(1000 * TIMEOUT_SECONDS);
  let reply, content;
  try {
    reply = await fetch(path, {
      method,
      headers,
      body: JSON.stringify(body),
      cache: "no-store",
      signal: AbortSignal.any([timeout, signal ?? timeout]),
    });
    content = await reply.json();
  } catch {
    if (timeout.aborted) throw failure(`Timeout: the service did not answer within ${TIMEOUT_SECONDS} seconds.`);
    throw failure(
      reply ? `The service answered ${reply.status}, and not with its own reply.` : "The service does not answer.",
    );
  }
  if (content.code === "unauthorized") throw refusal(key ? "That is not a valid key. " : "");
  if (content.code === "forbidden") throw refusal("That is the API key. ");
  if (!reply.ok)
    throw failure(content.detail ?? `The service answered ${reply.status}.`, {
      code: content.code,
      field: content.field,
    });
  return content;
}

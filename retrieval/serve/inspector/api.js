// Calls the server. The token is kept until the tab is closed.

const TOKEN = "memsift.token";

const refusal = (status, message) => Object.assign(new Error(message), { status });

export const token = () => sessionStorage.getItem(TOKEN) ?? "";
export const useToken = (given) => sessionStorage.setItem(TOKEN, given.trim());

const isRounded = (value, source) => !Number.isSafeInteger(value) && /^-?\d+$/.test(source);
const keepDigits = (_, value, { source } = {}) =>
  isRounded(value, source) ? JSON.rawJSON(source) : value;

/**
 * Metadata often holds ids that are too long for JavaScript's numbers. Each becomes an object that
 * JSON.stringify writes with its original digits.
 */
export const parseJson = (text) => JSON.parse(text, keepDigits);

export async function call(route, body) {
  const headers = { "Content-Type": "application/json" };
  if (token()) headers.Authorization = `Bearer ${token()}`;
  const request = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) };
  const response = await fetch(`v1/${route}`, request).catch(() => {
    throw new Error("The server does not answer. Check that “memsift serve” is still running.");
  });
  if (response.ok) return parseJson(await response.text());
  if (response.status === 401) {
    const problem = token() ? "The server does not know this token." : "This server needs a token.";
    throw refusal(401, `${problem} Enter the one from MEMSIFT_TOKEN or the tokens file.`);
  }
  // A proxy's error page is not JSON.
  const { detail } = await response.json().catch(() => ({}));
  throw refusal(response.status, detail ?? `The server failed, with status ${response.status}.`);
}

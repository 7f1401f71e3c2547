// Reads the box of earlier messages.

const ROLE = /^[ \t]*(user|assistant)[ \t]*:/im;

/** Lines that start with "user:" or "assistant:", or a JSON list. Text with no role is the user's. */
export function readMessages(text) {
  if (/^\s*\[\s*[{\]]/.test(text)) return readJson(text);
  const parts = ["user", ...text.split(ROLE)];
  const messages = [];
  for (let at = 0; at < parts.length; at += 2) {
    messages.push({ role: parts[at].toLowerCase(), content: parts[at + 1].trim() });
  }
  return messages.filter(({ content }) => content);
}

function readJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    throw new Error(
      "The earlier messages start like JSON, but are not valid JSON. " +
        'Write them as [{"role": "user", "content": "Hello"}], with double quotes.',
    );
  }
}

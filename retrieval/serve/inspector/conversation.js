// Reads the box of earlier messages.

import { counted } from "./wording.js";

const ROLE = /^[ \t]*(user|human|assistant|ai|system)[ \t]*:/im;
const ROLES = { human: "user", ai: "assistant" };

/** JSON as `memsift context` takes it, or lines such as "user: Hi". Other text is the user's. */
export function readMessages(text) {
  if (/^\s*(\[\s*[{[\]]|\{\s*")/.test(text)) return readJson(text);
  const parts = ["user", ...text.split(ROLE)];
  const messages = [];
  for (let at = 0; at < parts.length; at += 2) {
    const role = parts[at].toLowerCase();
    messages.push({ role: ROLES[role] ?? role, content: parts[at + 1].trim() });
  }
  return messages.filter(({ content }) => content);
}

function readJson(text) {
  try {
    const given = JSON.parse(text);
    const { messages, prompt } = given;
    return [messages ?? (prompt ? { role: "user", content: prompt } : given)].flat();
  } catch {
    throw new Error(
      "The earlier messages start like JSON, but are not valid JSON. " +
        'Write them as [{"role": "user", "content": "Hello"}], with double quotes.',
    );
  }
}

/** `roles` are those of the messages that the server understood. */
export function howRead(roles, place) {
  if (!place.earlier) return "";
  const users = roles.filter((role) => role === "user").length;
  const turn = place.query ? "The query" : `The last, by the ${roles.at(-1)},`;
  return roles.length
    ? `Read as ${counted(roles.length, "message")}: ${users} by the user and ${roles.length - users} by the assistant. ${turn} is the turn.`
    : "The earlier messages hold nothing that the user or the assistant said.";
}

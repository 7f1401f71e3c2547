// Editing, pinning and deleting a memory.

import { call } from "./api.js";
import { ask } from "./dialog.js";
import { button, element } from "./dom.js";
import { refresh } from "./place.js";
import { shortened } from "./wording.js";

export function editButtons(memory) {
  const key = (action) => JSON.stringify([action, memory.scope, memory.id]);
  return [
    button("Edit", () => edit(memory), key("edit")),
    button(memory.pinned ? "Unpin" : "Pin", () => pin(memory), key("pin")),
    button("Delete", () => remove(memory), key("delete")),
  ];
}

const update = ({ scope, id }, changes) => call("update", { scope, id, ...changes });

async function pin(memory) {
  await update(memory, { pinned: !memory.pinned });
  refresh();
}

/** `read` gives a field's new value from the text of its control. */
function fieldsOf(memory) {
  const lines = (value, rows) => element("textarea", { value, rows });
  // The time is shown and sent without its offset, so both are in the store's zone.
  const time = (value) =>
    element("input", { type: "datetime-local", value: value?.slice(0, 16) ?? "" });
  const orNone = (text) => text.trim() || null;
  const eachLine = (text) => text.split("\n").map(orNone).filter(Boolean);
  const field = (name, label, control, read = orNone) => {
    return { name, label, control, read, before: control.value };
  };
  return [
    field("text", "Text", lines(memory.text, 5), String),
    field("tags", "Tags, one on each line", lines(memory.tags.join("\n"), 2), eachLine),
    field("speaker", "Speaker", element("input", { value: memory.speaker ?? "" })),
    field("timestamp", "Date", time(memory.timestamp)),
    field("expires_at", "Expires", time(memory.expires_at)),
  ];
}

/** Another writer may have changed a memory since its row was drawn. */
async function latest({ scope, id }) {
  const [found] = (await call("inspect_list", { scope, where: { id } })).rows;
  if (!found) throw new Error(`The memory ${id} is no longer in the store.`);
  return found.memory;
}

async function edit(shown) {
  const memory = await latest(shown);
  const fields = fieldsOf(memory);
  const content = fields.map(({ label, control }) => element("label", label, control));
  ask("Edit this memory", element("div.fields", content), "Save", async () => {
    // A control rounds times and changes line endings, so only what was edited is sent.
    const edited = fields.filter(({ control, before }) => control.value !== before);
    const changes = Object.fromEntries(edited.map((one) => [one.name, one.read(one.control.value)]));
    if (changes.tags) {
      const { tags } = await latest(memory);
      const isNew = (tag) => !memory.tags.includes(tag);
      const kept = changes.tags.filter((tag) => isNew(tag) || tags.includes(tag));
      changes.tags = [...kept, ...tags.filter(isNew)];
    }
    return update(memory, changes);
  });
}

function remove({ scope, id, text }) {
  const quote = element("blockquote.text", shortened(text, 300));
  const warning = "Any memory that was derived from it is deleted too. This cannot be undone.";
  const erase = () => call("delete", { scope, ids: [id] });
  ask("Delete this memory?", [quote, element("p", warning)], "Delete for good", erase);
}

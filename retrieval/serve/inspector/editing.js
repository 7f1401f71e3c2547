// Editing, pinning and deleting a memory.

import { call } from "./api.js";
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

function edit(memory) {
  const text = element("textarea", { value: memory.text, rows: 6, required: true });
  const tags = element("textarea", { value: memory.tags.join("\n"), rows: 2 });
  const before = { text: text.value, tags: tags.value };
  const content = [
    element("label", null, "Text", text),
    element("label", null, "Tags, one on each line", tags),
  ];
  // Only what was edited is sent: a text box changes line endings, and an agent may be writing too.
  ask("Edit this memory", content, "Save", () =>
    update(memory, {
      ...(text.value !== before.text && { text: text.value }),
      ...(tags.value !== before.tags && {
        tags: tags.value
          .split("\n")
          .map((one) => one.trim())
          .filter(Boolean),
      }),
    }),
  );
}

function remove({ scope, id, text }) {
  const content = [
    element("blockquote.text", null, shortened(text, 300)),
    element(
      "p",
      null,
      "Any memory that was derived from it is deleted too. This cannot be undone.",
    ),
  ];
  ask("Delete this memory?", content, "Delete for good", () =>
    call("delete", { scope, ids: [id] }),
  );
}

/** If `write` fails, the dialog stays open with the cause, so nothing that was typed is lost. */
function ask(title, content, verb, write) {
  const problem = element("p.problem", { role: "alert", hidden: true });
  const confirm = element("button.primary", null, verb);
  const buttons = element(
    "div.line.end",
    null,
    button("Cancel", () => dialog.close()),
    confirm,
  );
  const form = element("form", null, element("h2", null, title), content, problem, buttons);
  const dialog = element("dialog", { ariaLabel: title, onclose: () => dialog.remove() }, form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      await write();
      dialog.close();
      refresh();
    } catch (error) {
      Object.assign(problem, { hidden: false, textContent: error.message });
    }
  };
  document.body.append(dialog);
  dialog.showModal();
}

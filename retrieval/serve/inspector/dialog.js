// Asks before a write, and stays until the write has ended.

import { button, element } from "./dom.js";
import { refresh } from "./place.js";

/** If `write` fails, the dialog stays open with the cause, so nothing that was typed is lost. */
export function ask(title, content, verb, write) {
  const problem = element("p.problem", { role: "alert", hidden: true });
  const confirm = element("button.primary", verb);
  const cancel = button("Cancel", () => dialog.close());
  const buttons = element("div.line.end", cancel, confirm);
  const form = element("form", element("h2", title), content, problem, buttons);
  const dialog = element("dialog", { ariaLabel: title }, form);
  // A write that was sent cannot be called back. A second Escape closes any dialog, so it reopens.
  dialog.oncancel = () => !confirm.disabled;
  dialog.onclose = () => (confirm.disabled ? dialog.showModal() : dialog.remove());
  const setBusy = (isBusy) => {
    confirm.disabled = cancel.disabled = isBusy;
    confirm.textContent = isBusy ? "Working…" : verb;
    if (!isBusy) confirm.focus();
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    setBusy(true);
    try {
      await write();
      setBusy(false);
      dialog.close();
      refresh();
    } catch (error) {
      setBusy(false);
      Object.assign(problem, { hidden: false, textContent: error.message });
    }
  };
  document.body.append(dialog);
  dialog.showModal();
}

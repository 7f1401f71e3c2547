// The labelled questions, to reopen, remove and export.

import { ask } from "./dialog.js";
import { button, element } from "./dom.js";
import * as labels from "./labels.js";
import { describeSettings } from "./marking.js";
import { linkTo, refresh } from "./place.js";
import { counted, quoted, shortened } from "./wording.js";

/** The rows move after a removal, so the second click of a double one would land on another. */
const onFirstClick = (change) => (event) => {
  if (event.detail > 1) return;
  change();
  refresh();
};

export function labelsView() {
  const all = labels.all();
  const undo = labels.removed.length && undoLine(labels.removed);
  if (!all.length) {
    const status = "No question is labelled yet. Search, and tick each right answer.";
    return { status, content: undo };
  }
  const command = element("code", "memsift eval questions.jsonl --store STORE");
  const tools = element(
    "div.line.labelling.small",
    element("span.grow", "Export them, and run ", command),
    button("Export questions", download),
    button("Remove all", () => confirmRemoval(all)),
  );
  const status = `${counted(all.length, "labelled question")}, kept only in this browser.`;
  return { status, content: [tools, undo, element("ol", all.map(labelRow))] };
}

function labelRow(label, at) {
  const answers = label.nothing
    ? "Nothing should be returned"
    : `${counted(label.answers.length, "right answer")}: ${label.answers.map(({ id }) => id).join(", ")}`;
  const removal = onFirstClick(() => labels.remove([label]));
  const body = element(
    "div.body",
    element("a.text", { href: linkTo(labels.placeOf(label)) }, shortened(label.place.query, 300)),
    element("div.small", answers),
    element("div.small.faint", describeSettings(label)),
    element("div.line.actions.small", button("Remove", removal, "removal")),
  );
  return element("li.row", element("span.rank.faint", String(at + 1)), body);
}

function confirmRemoval(all) {
  const warning = element("p", "Unless you have exported them, there is no other copy.");
  const title = `Remove ${counted(all.length, "labelled question")}?`;
  ask(title, warning, "Remove them", () => labels.remove(all));
}

function undoLine(removed) {
  const what =
    removed.length > 1 ? counted(removed.length, "question") : quoted(removed[0].place.query);
  // With the key of "Remove", and before the rows, it takes over the focus after a removal.
  const again = button("Undo", onFirstClick(labels.restore), "removal");
  return element("p.line.small", `Removed ${what}.`, again);
}

function download() {
  const href = URL.createObjectURL(new Blob(labels.exported(), { type: "application/jsonl" }));
  element("a", { href, download: "questions.jsonl" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
}

// The labelled questions, to reopen, remove and export.

import { ask } from "./dialog.js";
import { button, element } from "./dom.js";
import * as labels from "./labels.js";
import { describeSettings } from "./marking.js";
import { linkTo, refresh } from "./place.js";
import { counted, quoted, shortened } from "./wording.js";

/** The rows move after a removal, so the second click of a double one would land on another. */
const onFirstClick = (act) => (event) => event.detail < 2 && act();

export function labelsView() {
  const all = labels.all();
  const undo = labels.removed.length && undoLine(labels.removed);
  if (!all.length) {
    return {
      status: "No question is labelled yet. Search, and tick each right answer.",
      content: undo,
    };
  }
  const tools = element(
    "div.line.labelling.small",
    null,
    element(
      "span.grow",
      null,
      "Export them, and run ",
      element("code", null, "memsift eval questions.jsonl --store STORE"),
    ),
    button("Export questions", download),
    button("Remove all", () => confirmRemoval(all)),
  );
  return {
    status: `${counted(all.length, "labelled question")}, kept only in this browser.`,
    content: [tools, undo, element("ol", null, all.map(labelRow))],
  };
}

function labelRow(label, at) {
  const answers = label.nothing
    ? "Nothing should be returned"
    : `${counted(label.answers.length, "right answer")}: ${label.answers.map(({ id }) => id).join(", ")}`;
  const body = element(
    "div.body",
    null,
    element("a.text", { href: linkTo(labels.placeOf(label)) }, shortened(label.place.query, 300)),
    element("div.small", null, answers),
    element("div.small.faint", null, describeSettings(label)),
    element(
      "div.line.actions.small",
      null,
      button("Remove", onFirstClick(() => remove([label])), "removal"),
    ),
  );
  return element("li.row", null, element("span.rank.faint", null, String(at + 1)), body);
}

function remove(some) {
  labels.remove(some);
  refresh();
}

function confirmRemoval(all) {
  const warning = element("p", null, "Unless you have exported them, there is no other copy.");
  const title = `Remove ${counted(all.length, "labelled question")}?`;
  ask(title, warning, "Remove them", () => labels.remove(all));
}

function undoLine(removed) {
  const what =
    removed.length > 1 ? counted(removed.length, "question") : quoted(removed[0].place.query);
  const undo = () => {
    labels.restore();
    refresh();
  };
  // With the key of "Remove", and before the rows, it takes over the focus after a removal.
  const again = button("Undo", onFirstClick(undo), "removal");
  return element("p.line.small", null, `Removed ${what}.`, again);
}

function download() {
  const href = URL.createObjectURL(new Blob(labels.exported(), { type: "application/jsonl" }));
  element("a", { href, download: "questions.jsonl" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
}

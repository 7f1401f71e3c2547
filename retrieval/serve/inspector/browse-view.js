// What is stored: all of it newest first, a page at a time, or the versions of one memory.

import { call } from "./api.js";
import { whyEmpty } from "./causes.js";
import { button, byId, element } from "./dom.js";
import { Marking } from "./marking.js";
import { go } from "./place.js";
import { viewOf } from "./request.js";
import { row } from "./rows.js";
import { memories, quoted } from "./wording.js";

const PAGE = 50;

export async function browseView(shown) {
  const { place } = shown;
  const page = Math.max(parseInt(place.page) || 1, 1);
  const offset = PAGE * (page - 1);
  const listing = await call("inspect_list", { ...viewOf(place), offset, limit: PAGE });
  const turnTo = (wanted) => () => {
    go({ ...place, page: String(wanted) });
    byId("status").focus();
  };
  const pages = [
    page > 1 && button("Newer", turnTo(page - 1)),
    offset + listing.rows.length < listing.passing && button("Older", turnTo(page + 1)),
  ];
  return {
    status: listing.rows.length ? describe(listing, offset) : whyEmpty(place, listing),
    content: [listOf(listing, shown, offset), element("div.line", pages)],
  };
}

function describe({ rows, passing, stored }, offset) {
  const total =
    passing < stored ? `${passing.toLocaleString("en")} of ${memories(stored)}` : memories(stored);
  const range = rows.length < passing ? ` These are ${offset + 1} to ${offset + rows.length}.` : "";
  return `${total}, newest first.${range}`;
}

/** One memory, with those that it replaced and those that replaced it. */
export async function historyView(shown) {
  const { scopes, memory: id } = shown.place;
  try {
    const versions = await call("inspect_history", { scope: scopes[0], id });
    const status = `The memory ${quoted(id)} and its other versions, oldest first.`;
    return { status, content: listOf(versions, shown) };
  } catch (error) {
    if (error.status !== 404) throw error;
    return { status: `The memory ${quoted(id)} is no longer in the store.` };
  }
}

/** Rows that can be ticked, numbered from `offset` + 1, under the controls for labelling. */
function listOf({ rows, clock }, shown, offset = 0) {
  const marking = new Marking(shown.place, clock);
  const made = rows.map((one, at) =>
    row(one, shown, { rank: offset + at + 1, tick: marking.tick(one.memory) }),
  );
  return [marking.toolbar(), element("ol", made)];
}

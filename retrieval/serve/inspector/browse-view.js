// What is stored, newest first, a page at a time.

import { call } from "./api.js";
import { whyEmpty } from "./causes.js";
import { button, byId, element } from "./dom.js";
import { go } from "./place.js";
import { viewOf } from "./request.js";
import { listOf } from "./rows.js";
import { memories } from "./wording.js";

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
    content: [listOf(listing, shown, offset), element("div.line", null, pages)],
  };
}

function describe({ rows, passing, stored }, offset) {
  const total =
    passing < stored ? `${passing.toLocaleString("en")} of ${memories(stored)}` : memories(stored);
  const range = rows.length < passing ? ` These are ${offset + 1} to ${offset + rows.length}.` : "";
  return `${total}, newest first.${range}`;
}

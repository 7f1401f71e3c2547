// Labels: questions, each with the memories that answer it. They stay in this browser until they
// are exported, and hold the memories' ids but never their text.
//
// A label has the `place` that was searched, the `now` and `timezone` of that search, its `answers` as
// { scope, id }, and `nothing`, which is true if nothing should be returned.

import { readMessages } from "./conversation.js";
import { whereOf } from "./filter.js";
import { decode } from "./place.js";
import { nowOf } from "./request.js";
import { dayOf } from "./wording.js";

const KEY = "memsift.marks";

/** Each token has its own labels. */
let key = KEY;
let timezone;
/** What was last removed, so that it can be brought back. */
export let removed = [];

const read = (name) => JSON.parse(localStorage.getItem(name) ?? "[]").map(upgraded);
export const all = () => read(key);

function store(labels) {
  localStorage.setItem(key, JSON.stringify(labels));
  dispatchEvent(new Event("labelled"));
}

/** Labels that were made without a token go to the first one that has all of their scopes. */
export function belongTo(server) {
  [key, timezone, removed] = [server.caller ? `${KEY}.${server.caller}` : KEY, server.timezone, []];
  const isOwn = ({ place }) => place.scopes.every((scope) => server.scopes.includes(scope));
  if (key === KEY || !read(KEY).some(isOwn)) return;
  store([...all(), ...read(KEY).filter(isOwn)]);
  localStorage.setItem(KEY, JSON.stringify(read(KEY).filter((label) => !isOwn(label))));
}

/** Release 0.1.0 kept the lines of the exported file. */
function upgraded(label) {
  if (label.place) return label;
  const { scope, question, now, evidence } = label;
  const day = now.endsWith("Z") ? "" : dayOf(now);
  const place = { ...decode(""), scopes: [scope], query: question, now: day };
  return { place, now, answers: evidence.map((id) => ({ scope, id })), nothing: !evidence.length };
}

// The mode and the reranker are left out: they change what is found, but not what is right.
function askedIn(place) {
  const { scopes, query, earlier } = place;
  return JSON.stringify([scopes.toSorted(), query, readMessages(earlier), whereOf(place)]);
}

/** "Yesterday" has another answer on another day, so the day belongs to the question. */
const isSame = (one, other) =>
  askedIn(one.place) === askedIn(other.place) && dayOf(one.now) === dayOf(other.now);

/** The label of the search at `place`, or an empty one. `clock` is the server's time. */
export function labelOf(place, clock) {
  const empty = { place, now: nowOf(place) ?? clock, timezone, answers: [], nothing: false };
  return all().find((one) => isSame(one, empty)) ?? empty;
}

/** Labels of the same words in the same scope, but with another filter, day or conversation. */
export const variantsOf = (label) =>
  all().filter(
    (one) =>
      one.place.query === label.place.query &&
      one.place.scopes.some((scope) => label.place.scopes.includes(scope)) &&
      !isSame(one, label),
  );

/** The place that asks a label's question as it was asked then. */
export function placeOf({ place, now }) {
  const isToday = dayOf(now) === new Date().toLocaleDateString("sv", { timeZone: timezone });
  return { ...place, now: place.now || (isToday ? "" : dayOf(now)) };
}

export function save(label) {
  const labels = all();
  const at = labels.findIndex((one) => isSame(one, label));
  const kept = label.nothing || label.answers.length ? [label] : [];
  store(at < 0 ? [...labels, ...kept] : labels.toSpliced(at, 1, ...kept));
}

export function remove(some) {
  const isUnwanted = (label) => some.some((one) => isSame(one, label));
  removed = all().filter(isUnwanted);
  store(all().filter((label) => !isUnwanted(label)));
}

/** Brings removed labels back, except where the question has been labelled again since. */
export function restore() {
  const [kept, some] = [all(), removed.splice(0)];
  store([...kept, ...some.filter((label) => !kept.some((one) => isSame(one, label)))]);
}

/** `memsift eval` asks each question of one scope, so a label of several gives a line for each. */
function linesOf({ place, now, timezone, answers, nothing }) {
  const context = readMessages(place.earlier);
  const where = whereOf(place) ?? undefined;
  const shared = { now, timezone, ...(context.length && { context }), where };
  const evidence = (scope) =>
    answers.filter((one) => one.scope === scope && !nothing).map(({ id }) => id);
  return place.scopes
    .map((scope) => ({ scope, question: place.query, evidence: evidence(scope), ...shared }))
    .filter((line) => nothing || line.evidence.length);
}

export const exported = () =>
  all()
    .flatMap(linesOf)
    .map((line, at) => `${JSON.stringify({ id: `q${at + 1}`, ...line })}\n`);

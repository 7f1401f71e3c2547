// The right answers that the user has marked. They stay in this browser until they are exported.

const KEY = "memsift.marks";

const all = () => JSON.parse(localStorage.getItem(KEY) ?? "[]");
const isSame = (one, other) => one.scope === other.scope && one.question === other.question;

export const count = () => all().length;
export const clear = () => localStorage.removeItem(KEY);

/** The marked ids: an empty list if nothing should be returned, undefined if there is no mark. */
export const evidenceOf = (asked) => all().find((one) => isSame(one, asked))?.evidence;

export function setEvidence(asked, evidence) {
  const others = all().filter((one) => !isSame(one, asked));
  localStorage.setItem(KEY, JSON.stringify(evidence ? [...others, { ...asked, evidence }] : others));
}

export function mark(asked, id, isRight) {
  const evidence = (evidenceOf(asked) ?? []).filter((one) => one !== id).concat(isRight ? [id] : []);
  setEvidence(asked, evidence.length ? evidence : undefined);
}

export function download() {
  const lines = all().map((one, at) => JSON.stringify({ id: `q${at + 1}`, ...one }) + "\n");
  const href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  Object.assign(document.createElement("a"), { href, download: "questions.jsonl" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
}

import * as marks from "./marks.js";
import { row } from "./rows.js";

const K = 10;
const POOL = 50;
const $ = (id) => document.getElementById(id);

/** The question that marks go to. While it is pinned, other searches look for its answer. */
let asked = null;
let isPinned = false;
let latestRun = 0;

async function call(route, body) {
  const headers = { "Content-Type": "application/json" };
  if ($("token").value) headers.Authorization = `Bearer ${$("token").value.trim()}`;
  const response = await fetch(`v1/${route}`, {
    method: body ? "POST" : "GET",
    headers,
    body: JSON.stringify(body),
  });
  if (response.status === 401) $("token-field").hidden = false;
  const answer = await response.json();
  if (!response.ok) throw new Error(response.status === 401 ? "Enter a valid token." : answer.detail);
  return answer;
}

function filter() {
  const clauses = [];
  if ($("from").value) clauses.push({ timestamp: { $gte: $("from").value } });
  if ($("to").value) clauses.push({ timestamp: { $lte: $("to").value } });
  try {
    if ($("where").value.trim()) clauses.push(JSON.parse($("where").value));
  } catch {
    throw new Error('The filter must be JSON, such as {"speaker": "Dana"}.');
  }
  return { scope: $("scope").value, where: clauses.length ? { $and: clauses } : null };
}

function onMark(id, isRight) {
  marks.mark(asked, id, isRight);
  showMarks();
}

function showMarks() {
  const evidence = asked && marks.evidenceOf(asked);
  for (const box of document.querySelectorAll(".mark input")) {
    box.checked = Boolean(evidence?.includes(box.value));
  }
  $("unanswerable").checked = evidence?.length === 0;
  $("unanswerable-field").hidden = $("elsewhere").hidden = !asked || isPinned;
  $("done").hidden = !isPinned;
  $("done").textContent = `Done marking for “${asked?.question.slice(0, 60)}”`;
  $("export").textContent = `Export questions (${marks.count()})`;
  $("export").disabled = $("clear").disabled = !marks.count();
}

async function search(query) {
  const now = $("now").value ? `${$("now").value}T23:59:59` : new Date().toISOString();
  const options = { ...filter(), query, now, mode: $("mode").value };
  const [top, wide] = await Promise.all([
    call("search", { ...options, k: K, rerank: $("rerank").checked }),
    call("search", { ...options, k: POOL, rerank: false }),
  ]);
  const { status, reason, added, removed, scores } = top.rerank;
  const hits = [...top.hits, ...wide.hits.filter((one) => !top.hits.some(({ id }) => id === one.id))];
  const largest = Math.max(1e-9, ...hits.flatMap((hit) => Object.values(hit.signals).map(Math.abs)));
  const rows = hits.map((hit, at) => {
    const swap = added.includes(hit.id) ? "added" : removed.includes(hit.id) ? "removed" : null;
    const rerankScore = Object.hasOwn(scores, hit.id) ? scores[hit.id] : undefined;
    return row({ rank: at + 1, memory: hit.memory, hit, largest, rerankScore, swap, onMark });
  });
  rows[K]?.classList.add("first-outside");
  const reranker = status === "disabled" ? "" : ` Reranker: ${status}. ${reason ?? ""}`;
  const found = hits.length ? `The top ${top.hits.length} of a pool of ${hits.length}.` : "No hits.";
  return { rows, status: found + reranker, question: { scope: options.scope, question: query, now } };
}

async function browse(offset) {
  const [{ memories }, { count }] = await Promise.all([
    call("memories", { ...filter(), order: "newest", limit: POOL, offset }),
    call("count", filter()),
  ]);
  const rows = memories.map((memory, at) =>
    row({ rank: offset + at + 1, memory, onMark: isPinned && onMark }),
  );
  const status = `${count.toLocaleString("en")} memories, newest first, hidden ones too.`;
  return { rows, status, hasMore: offset + rows.length < count };
}

async function showingErrors(work) {
  try {
    $("error").hidden = true;
    await work();
  } catch (error) {
    Object.assign($("error"), { hidden: false, textContent: error.message });
  }
}

const run = (offset = 0) =>
  showingErrors(async () => {
    const own = ++latestRun;
    const query = offset ? "" : $("query").value.trim();
    const page = await (query ? search(query) : browse(offset));
    // A slow answer must not replace that of a later search.
    if (own !== latestRun) return;
    if (!isPinned) asked = page.question ?? null;
    $("results")[offset ? "append" : "replaceChildren"](...page.rows);
    $("status").textContent = page.status;
    $("more").hidden = !page.hasMore;
    showMarks();
  });

const start = () =>
  showingErrors(async () => {
    const { scopes } = await call("scopes");
    $("scope").replaceChildren(...scopes.map((name) => new Option(name, name)));
    if (scopes.length) await run();
    else $("status").textContent = "There are no memories yet. Try `memsift import`.";
  });

$("form").onsubmit = (event) => {
  event.preventDefault();
  run();
};
for (const id of ["mode", "rerank", "from", "to", "now"]) $(id).onchange = () => run();
$("scope").onchange = () => {
  isPinned = false;
  run();
};
$("token").onchange = start;
$("more").onclick = () => run($("results").children.length);
$("export").onclick = marks.download;
$("clear").onclick = () => {
  if (confirm(`Clear the marks of ${marks.count()} question(s)?`)) marks.clear();
  showMarks();
};
$("unanswerable").onchange = () => {
  marks.setEvidence(asked, $("unanswerable").checked ? [] : undefined);
  showMarks();
};
$("elsewhere").onclick = () => {
  isPinned = true;
  $("status").textContent = "Search in other words, or browse, and mark the answer.";
  $("query").select();
  showMarks();
};
$("done").onclick = () => {
  isPinned = false;
  $("query").value = asked.question;
  run();
};
showMarks();
start();

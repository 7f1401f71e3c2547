// One memory as a row of the list. Text only ever goes in as text nodes.

const SHOWN_CHARACTERS = 800;
const SHOWN_SIGNALS = 3;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), className && { className });
  made.append(...children.filter(Boolean));
  return made;
}

const folded = (summary, ...children) =>
  element("details", "", element("summary", "", summary), ...children);

function signals(hit, largest) {
  const shares = Object.entries(hit.signals)
    .filter(([, share]) => Math.abs(share) >= largest / 1000)
    .sort((one, other) => Math.abs(other[1]) - Math.abs(one[1]));
  const lines = shares.map(([name, share]) => {
    const bar = element("div", "bar");
    bar.style.width = `${(100 * Math.abs(share)) / largest}%`;
    const value = element("span", "share", share.toFixed(largest < 0.1 ? 3 : 2));
    return element("div", share < 0 ? "signal against" : "signal", element("span", "", name), value, bar);
  });
  const rest = lines.splice(SHOWN_SIGNALS);
  return element("div", "signals", ...lines, rest.length && folded(`${rest.length} more`, ...rest));
}

function facts(memory, hit, rerankScore) {
  const when = memory.timestamp ? `${memory.timestamp.slice(0, 16).replace("T", " ")} UTC` : "undated";
  const listed = [when, `id ${memory.id}`, memory.session, memory.type];
  if (memory.supersedes) listed.push(`supersedes ${memory.supersedes}`);
  if (Object.keys(memory.metadata).length) listed.push(JSON.stringify(memory.metadata).slice(0, 200));
  if (hit) listed.push(`score ${hit.score.toPrecision(3)}`, `relevance ${hit.relevance.toFixed(2)}`);
  if (rerankScore !== undefined) listed.push(`reranker ${rerankScore.toFixed(2)}`);
  return listed.filter(Boolean).join(" · ");
}

export function row({ rank, memory, hit, largest, rerankScore, swap, onMark }) {
  const shown = hit?.passage ?? memory.text.slice(0, SHOWN_CHARACTERS);
  const body = element(
    "div",
    "",
    element("div", "text", memory.speaker && element("b", "", `${memory.speaker}: `), shown),
    shown !== memory.text && folded("Whole text", element("div", "text", memory.text)),
    element("div", "facts", facts(memory, hit, rerankScore)),
    swap && element("div", `badge ${swap}`, `The reranker ${swap} this`),
  );
  const box = Object.assign(element("input"), { type: "checkbox", value: memory.id });
  box.onchange = () => onMark(memory.id, box.checked);
  return element(
    "li",
    "",
    element("span", "rank", String(rank)),
    body,
    hit ? signals(hit, largest) : element("span"),
    onMark && element("label", "mark", box, "Right answer"),
  );
}

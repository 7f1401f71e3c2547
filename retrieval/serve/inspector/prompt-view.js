// The lines that `context` would put into an agent's prompt.

import { call } from "./api.js";
import { whyDegraded, whyNoneVisible } from "./causes.js";
import { howRead } from "./conversation.js";
import { element } from "./dom.js";
import { go } from "./place.js";
import { asks, searchOf, viewOf } from "./request.js";
import { counted } from "./wording.js";

const DEFAULT_BUDGET = 2000;

export async function promptView({ place }) {
  const budget = Number(place.budget || DEFAULT_BUDGET);
  const { text, degraded, roles } = await call("inspect_context", { ...searchOf(place), budget });
  const cause = !text && whyNoneVisible(place, await call("inspect_list", viewOf(place)));
  const allowed = { type: "number", min: 0, required: true };
  const field = element("input", { ...allowed, value: budget, key: "budget" });
  field.onchange = () => field.reportValidity() && go({ ...place, budget: field.value });
  return {
    status: cause ? `context() gives nothing. ${cause}` : describe(text, asks(place), degraded),
    content: [
      degraded && element("p.problem.small", whyDegraded(degraded)),
      place.earlier && element("p.reading.small.faint", howRead(roles, place)),
      element("label.small", "Budget, in characters", field),
      text && element("pre.text", text),
    ],
  };
}

function describe(text, query, degraded) {
  const size = counted([...text].length, "character");
  if (!query) {
    const pins = text
      ? `only the pinned memories, in ${size}`
      : "nothing, as no pinned memory fits";
    return `Without a query, context() gives ${pins}. Type the user's message above.`;
  }
  if (degraded && !text) return "context() gives nothing, while the embedder is failing.";
  return text
    ? `What context() gives your agent for this turn, in ${size}: pinned memories first, then those that bear on the query.`
    : "context() gives nothing for this turn. Either the turn seems to need no memory, none bears on it, or the budget is too small.";
}

// The lines that `context` would put into an agent's prompt.

import { call } from "./api.js";
import { element } from "./dom.js";
import { go } from "./place.js";
import { searchOf } from "./request.js";
import { counted } from "./wording.js";

const DEFAULT_BUDGET = 2000;

export async function promptView({ place }) {
  const budget = Number(place.budget || DEFAULT_BUDGET);
  const { text } = await call("context", { ...searchOf(place), budget });
  const field = element("input", {
    type: "number",
    min: 0,
    required: true,
    value: budget,
    key: "budget",
  });
  field.onchange = () => field.reportValidity() && go({ ...place, budget: field.value });
  return {
    status: describe(text, place.query),
    content: [
      element("label.small", null, "Budget, in characters", field),
      text && element("pre.text", null, text),
    ],
  };
}

function describe(text, query) {
  const size = counted([...text].length, "character");
  if (!query) {
    const pins = text
      ? `only the pinned memories, in ${size}`
      : "nothing, as no pinned memory fits";
    return `Without a query, context() gives ${pins}. Type the user's message above.`;
  }
  return text
    ? `What context() gives your agent for this turn, in ${size}: pinned memories first, then those that bear on the query.`
    : "context() gives nothing for this turn. Either no memory is relevant enough, the query is small talk, or the budget is too small.";
}

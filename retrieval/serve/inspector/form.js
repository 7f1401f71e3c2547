// The search form. What is typed in it counts once it is submitted, or a view is opened.

import { button, byId, element, holdFocus } from "./dom.js";
import { describeFilters } from "./filter.js";
import { FIELDS, current, go } from "./place.js";
import { dotted, shortened } from "./wording.js";

/** The place that the form was last filled from, and the scopes that were offered. */
let filled = null;

export function fill(place, server) {
  const wanted = JSON.stringify([place.scopes, FIELDS.map((name) => place[name]), server]);
  // Turning a page or pinning a memory must not wipe what is being typed.
  if (wanted === filled) return;
  const isFirst = filled === null;
  filled = wanted;
  for (const name of FIELDS) write(byId(name), place[name]);
  fillScopes(place.scopes, server.scopes);
  byId("rerank").options[0].text = `As the server does (${server.reranks ? "on" : "off"})`;
  summarise(place);
  byId("form").hidden = false;
  if (isFirst) byId("query").focus({ preventScroll: true });
}

function write(field, value) {
  if (field.type === "checkbox") field.checked = Boolean(value);
  else if (read(field) !== value) field.value = value;
}

const read = (field) =>
  field.type === "checkbox" ? (field.checked ? "1" : "") : field.value.trim();

function fillScopes([first, ...others], known) {
  const restoreFocus = holdFocus();
  const option = (name) => new Option(name, name);
  offer(byId("scope"), [...new Set([...known, first])].map(option));
  byId("scope").value = first;
  const unused = known.filter((name) => name !== first && !others.includes(name));
  offer(byId("add-scope"), [new Option("Also search…", ""), ...unused.map(option)]);
  byId("add-scope").hidden = !unused.length;
  byId("other-scopes").replaceChildren(...others.map(removableScope));
  byId("other-scopes").hidden = !others.length;
  if (!unused.length) byId("add-scope").blur();
  restoreFocus(byId("scope"));
}

/** One at a time, since a store may have more scopes than a call takes arguments. */
function offer(select, options) {
  select.replaceChildren();
  for (const option of options) select.append(option);
}

function removableScope(name) {
  const remove = button("×", () => submit(current().scopes.filter((one) => one !== name)), name);
  remove.ariaLabel = `Stop searching ${name}`;
  return element("span.chip", shortened(name, 40), remove);
}

/** A closed panel still says what is set in it. */
function summarise(place) {
  const options = [
    ...describeFilters(place),
    place.now && `now ${place.now}`,
    place.mode && `mode ${place.mode}`,
    place.rerank && `reranker ${place.rerank}`,
  ];
  byId("options-summary").textContent = shortened(dotted(options), 100);
  byId("conversation-summary").textContent = shortened(place.earlier, 50);
}

const typed = () => Object.fromEntries(FIELDS.map((name) => [name, read(byId(name))]));

/** Opens a view for what the form shows, whether or not that was submitted. */
export function open(view) {
  if (!byId("form").reportValidity()) return;
  go({ ...current(), ...typed(), view, memory: "", page: "" });
}

function submit(scopes = current().scopes) {
  const { view, budget, seeking } = current();
  const kept = view === "prompt" ? { view, budget } : {};
  go({ ...typed(), ...kept, seeking, scopes: [...new Set(scopes)] });
}

export function listen() {
  // The browser cannot point at a field in a closed panel.
  const reveal = ({ target }) => target.closest("details")?.setAttribute("open", "");
  byId("form").addEventListener("invalid", reveal, true);
  byId("form").onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  for (const name of ["from", "to", "now", "pinned", "mode", "rerank"]) {
    // A date is not valid while its year is still being typed.
    byId(name).onchange = ({ target }) => target.checkValidity() && submit();
  }
  byId("scope").onchange = ({ target }) => submit([target.value, ...current().scopes.slice(1)]);
  byId("add-scope").onchange = ({ target }) => submit([...current().scopes, target.value]);
}

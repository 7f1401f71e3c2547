// Shows the place in the address. Each view is a function that returns a status and its content.

import { call, token, useToken } from "./api.js";
import { browseView, historyView } from "./browse-view.js";
import { byId, element, holdFocus, present } from "./dom.js";
import { checkFilter } from "./filter.js";
import * as form from "./form.js";
import * as labels from "./labels.js";
import { labelsView } from "./labels-view.js";
import { current, linkTo, refresh } from "./place.js";
import { promptView } from "./prompt-view.js";
import { asks } from "./request.js";
import { searchView } from "./search-view.js";
import { dotted } from "./wording.js";

const VIEWS = new Map([
  ["prompt", promptView],
  ["labels", labelsView],
  ["history", historyView],
]);
const NO_MEMORIES =
  "There are no memories yet. Add some with “memsift import” or “memsift add”, and reload.";

/** The server's settings and scopes. They are read again after a new token. */
let server = null;
let latestShow = 0;
let shownAddress = null;

async function connect() {
  const [settings, { scopes }] = await Promise.all([call("inspect_server"), call("scopes")]);
  labels.belongTo({ ...settings, scopes });
  return { ...settings, scopes };
}

async function load() {
  if (!server?.scopes.length) server = await connect();
  showServer();
  const place = current();
  if (!place.scopes.length) {
    if (!server.scopes.length) return { status: NO_MEMORIES };
    const usual = [server.scope, "default"].find((one) => server.scopes.includes(one));
    place.scopes = [usual ?? server.scopes[0]];
    history.replaceState(null, "", linkTo(place));
  }
  form.fill(place, server);
  showTabs();
  if (place.view !== "labels") await checkFilter(place);
  const view = VIEWS.get(place.view) ?? (asks(place) ? searchView : browseView);
  return view({ place, server });
}

async function show() {
  const own = ++latestShow;
  const scroll = history.state?.scroll;
  const restoreFocus = holdFocus();
  // The old rows belong to the old question, so they cannot be used while the new one loads.
  byId("view").inert = true;
  byId("status").textContent = "Loading…";
  const { status = "", content, error } = await load().catch((error) => ({ error }));
  // A slow answer must not replace that of a later search.
  if (own !== latestShow) return;
  byId("view").replaceChildren(...present([content]));
  byId("view").inert = false;
  byId("status").textContent = status;
  showError(error);
  restoreFocus(byId(error ? "error" : "status"));
  if (shownAddress !== location.hash) scrollOnArrival(scroll);
  shownAddress = location.hash;
}

/** Back to where the place was left. A new place is read from its start. */
function scrollOnArrival(left) {
  if (left !== undefined) scrollTo(0, left);
  else if (byId("tabs").getBoundingClientRect().top < 0) scrollTo(0, 0);
}

function showServer() {
  const zone = `Times are in ${server.timezone}`;
  const reranker = `The server's reranker is ${server.reranks ? "on" : "off"}`;
  byId("server").textContent = dotted([zone, reranker, server.read_only && "Read-only"]);
}

function showTabs() {
  const place = current();
  const tabs = { "": "Memories", prompt: "Prompt", labels: `Labels (${labels.all().length})` };
  const restoreFocus = holdFocus();
  const links = Object.entries(tabs).map(([view, name]) => {
    const href = linkTo({ ...place, view, memory: "" });
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      form.open(view);
    };
    const ariaCurrent = view === place.view ? "page" : null;
    return element("a", { href, onclick, key: `tab ${view}`, ariaCurrent }, name);
  });
  byId("tabs").replaceChildren(...links);
  restoreFocus();
}

function showError(error) {
  Object.assign(byId("error"), { hidden: !error, textContent: error?.message ?? "" });
  if (error?.status === 401) {
    byId("token-form").hidden = false;
    byId("token").focus();
  }
}

// A view loads after the browser has tried to restore the scroll position, so `show` does that.
history.scrollRestoration = "manual";
const keepScroll = () => byId("view").inert || history.replaceState({ scroll: scrollY }, "");

addEventListener("scrollend", keepScroll);
addEventListener("popstate", show);
addEventListener("refresh", show);
addEventListener("labelled", showTabs);
// Another tab has changed the labels.
addEventListener("storage", refresh);
// A button that fails, such as "Pin", or a tick that the browser has no room to keep.
for (const kind of ["unhandledrejection", "error"]) {
  addEventListener(kind, (event) => {
    showError(event.reason ?? event.error);
    byId("error").focus();
  });
}

byId("token").value = token();
byId("token-form").hidden = !token();
byId("token-form").onsubmit = (event) => {
  event.preventDefault();
  useToken(byId("token").value);
  server = null;
  byId("tabs").replaceChildren();
  refresh();
};
byId("sign-out").onclick = () => {
  useToken("");
  // The address holds the last query.
  location.replace(location.pathname);
};
form.listen();
show();

// One memory, with those that it replaced and those that replaced it.

import { call } from "./api.js";
import { element } from "./dom.js";
import { Marking } from "./marking.js";
import { row } from "./rows.js";
import { quoted } from "./wording.js";

export async function historyView(shown) {
  const { scopes, memory: id } = shown.place;
  try {
    const { rows, clock } = await call("inspect_history", { scope: scopes[0], id });
    const marking = new Marking(shown.place, clock);
    const versions = rows.map((one, at) =>
      row(one, shown, { rank: at + 1, tick: marking.tick(one.memory) }),
    );
    return {
      status: `The memory ${quoted(id)} and its other versions, oldest first.`,
      content: [marking.toolbar(), element("ol", null, versions)],
    };
  } catch (error) {
    if (error.status !== 404) throw error;
    return { status: `The memory ${quoted(id)} is no longer in the store.` };
  }
}

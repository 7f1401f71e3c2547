// One memory, with those that it replaced and those that replaced it.

import { call } from "./api.js";
import { listOf } from "./rows.js";
import { quoted } from "./wording.js";

export async function historyView(shown) {
  const { scopes, memory: id } = shown.place;
  try {
    const versions = await call("inspect_history", { scope: scopes[0], id });
    return {
      status: `The memory ${quoted(id)} and its other versions, oldest first.`,
      content: listOf(versions, shown),
    };
  } catch (error) {
    if (error.status !== 404) throw error;
    return { status: `The memory ${quoted(id)} is no longer in the store.` };
  }
}

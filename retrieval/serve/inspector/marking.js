// The controls that label one question. They are bound to that question when they are made, so a
// tick can never be saved for a later search.

import { button, byId, element } from "./dom.js";
import { describeFilters } from "./filter.js";
import * as labels from "./labels.js";
import { decode, encode, go, linkTo } from "./place.js";
import { counted, dayOf, dotted, listed, quoted, shortened } from "./wording.js";

export const isSameMemory = (one, other) => one.scope === other.scope && one.id === other.id;

/** What sets a label apart from others with the same words. */
export const describeSettings = ({ place, now }) =>
  dotted([
    `${place.scopes.length > 1 ? "scopes" : "scope"} ${place.scopes.join(", ")}`,
    `now ${dayOf(now)}`,
    ...describeFilters(place),
    place.earlier && `after ${quoted(place.earlier)}`,
  ]);

function describeProgress({ answers, nothing }, ranked) {
  const ticked = counted(answers.length, "right answer");
  if (nothing) {
    const wayBack = answers.length ? ` Untick that to get back your ${ticked}.` : "";
    return `Labelled as having no answer.${wayBack}`;
  }
  if (!answers.length) return null;
  const ranks = ranked.flatMap((memory, at) =>
    answers.some((one) => isSameMemory(one, memory)) ? [String(at + 1)] : [],
  );
  const found = ranks.length ? ` See ${ranks.length > 1 ? "rows" : "row"} ${listed(ranks)}.` : "";
  return `Labelled with ${ticked}.${found}`;
}

export class Marking {
  /** Each brings one control up to date with the label. */
  #painters = [];
  #saved;

  /** Ticks are for the question whose answer is being sought, or else for the place's own. */
  constructor(place, clock) {
    this.place = place;
    this.asked = place.seeking ? decode(place.seeking) : place;
    this.label = () => labels.labelOf(this.asked, clock);
    this.#saved = this.label();
  }

  tick({ scope, id }) {
    if (!this.asked.query || !this.asked.scopes.includes(scope)) return null;
    const memory = { scope, id };
    const isThis = (one) => isSameMemory(one, memory);
    const isTicked = (label) => !label.nothing && label.answers.some(isThis);
    const box = this.#box(JSON.stringify(["tick", scope, id]), isTicked, (label, isWanted) => {
      const others = label.answers.filter((one) => !isThis(one));
      return { nothing: false, answers: isWanted ? [...others, memory] : others };
    });
    return element("label.check.tick", box, "Right answer");
  }

  /** `ranked` has the memories that the search found, best first. */
  toolbar(ranked = []) {
    if (!this.asked.query) return null;
    return this.place.seeking ? this.#seekingBar() : [this.#ownBar(ranked), this.#variants()];
  }

  #ownBar(ranked) {
    const hasNoAnswer = (label) => label.nothing;
    const nothing = this.#box("nothing", hasNoAnswer, (_, isTicked) => ({ nothing: isTicked }));
    const seek = () => {
      go({ scopes: this.place.scopes, seeking: encode(this.place) });
      byId("query").focus();
    };
    return element(
      "div.line.labelling.small",
      this.#progress("To test the ranking later, tick each right answer.", ranked),
      element("label.check", nothing, "Nothing should be returned"),
      button("The answer is not here", seek),
    );
  }

  #seekingBar() {
    return element(
      "div.line.labelling.seeking",
      element("b", `Looking for the answer to ${quoted(this.asked.query)}`),
      this.#progress("Search in other words, or browse, and tick it."),
      button("Done", () => go(this.asked)),
    );
  }

  #variants() {
    return labels.variantsOf(this.label()).map((label) => {
      const href = linkTo(labels.placeOf(label));
      const link = element("a", { href }, shortened(describeSettings(label), 150));
      return element("p.small.faint", "You have also labelled this question with ", link, ".");
    });
  }

  #progress(invitation, ranked = []) {
    const line = element("span.grow.faint", { ariaLive: "polite" });
    this.#paint((label) => (line.textContent = describeProgress(label, ranked) ?? invitation));
    return line;
  }

  #box(key, isTicked, changes) {
    const box = element("input", { type: "checkbox", key });
    box.onchange = () => {
      const label = this.label();
      labels.save({ ...label, ...changes(label, box.checked) });
      this.#saved = this.label();
      for (const painter of this.#painters) painter(this.#saved);
    };
    this.#paint((label) => (box.checked = isTicked(label)));
    return box;
  }

  #paint(painter) {
    this.#painters.push(painter);
    painter(this.#saved);
  }
}

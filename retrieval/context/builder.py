"""Lay a turn's findings out as a prompt: what goes in first when not everything fits."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from retrieval.api import Handle, SearchOptions, choose_scopes
from retrieval.context.prompt import Measure, Prompt, least_size
from retrieval.core.instants import find_zone
from retrieval.core.memory import Memory
from retrieval.core.results import Finding, Findings, Results
from retrieval.core.validation import check_count
from retrieval.query.messages import QueryLike, as_turn
from retrieval.rank.classic import ClassicBlend
from retrieval.text.passages import Span

MOST_HITS = 20
PRICE = 0.15
"""To take a tenth of the budget, a sentence needs a tenth of this chance to help."""
_PINS_SHARE = 0.5
_MOST_MISSES = 20


class Context(NamedTuple):
    text: str
    memories: list[Memory]
    """One for each entry of `text`."""
    search: Results | None
    """As in `Findings`."""


def build_context(
    api: Handle,
    query: QueryLike,
    budget: int = 2000,
    measure: Measure = len,
    options: SearchOptions | None = None,
    *,
    limit: int | None = None,
    blend: ClassicBlend | None = None,
) -> Context:
    """One call to the engine, and then a layout. `measure` of the text never exceeds `budget`.

    limit: the most entries besides the pins.
    blend: rank by this, and not as `search` does.
    """
    query, options = as_turn(query), options or {}
    check_count(budget, "budget", 0)
    if not callable(measure):
        raise TypeError(f"measure must be a function of a text, not {type(measure).__name__}.")
    findings = api._findings(query, max(MOST_HITS, limit or 0), blend, options)
    prompt = lay_out(
        findings,
        budget,
        measure,
        limit,
        zone=find_zone(options.get("timezone") or api.timezone),
        own_scope=choose_scopes(options.get("scope"), api.scope)[0],
        mask_secrets=api.mask_secrets,
    )
    return Context(prompt.text, prompt.memories, findings.search)


def lay_out(
    findings: Findings, budget: int, measure: Measure, limit: int | None, **style: Any
) -> Prompt:
    """Pins first, and then the sentences that are worth their room. It needs no store."""
    pins, found = findings.pins, findings.found
    offers = _offers(found, budget, measure)
    places = [
        place for at in sorted({at for at, _ in offers}) for place, _ in _with_others(found, at, [])
    ]
    memories = [one.memory for one in (*pins, *(found[at] for at in places))]
    prompt = Prompt(memories, budget, measure, **style)
    _add_pins(prompt, pins, budget * (_PINS_SHARE if offers else 1))
    has_all = True
    for at, spans in offers:
        memory, later = found[at].memory, found[at].later
        shown = sum(not one.pinned for one in prompt.memories) if limit is not None else 0
        if limit is not None and shown >= limit and memory not in prompt:
            continue
        parts = _with_others(found, at, spans)
        excerpts = [(found[place].memory, own) for place, own in parts]
        is_over = (
            limit is not None and shown + sum(one not in prompt for one, _ in excerpts) > limit
        )
        if is_over or not prompt.add(excerpts):
            has_all = False
            # Without room for both, the current version is worth more than an old one.
            place, own = parts[-1] if later else (at, spans)
            if not prompt.add([(found[place].memory, own)]) and at == offers[0][0]:
                prompt.add_most(found[place].memory, own[0], budget)
    if offers and has_all:
        _add_pins(prompt, pins, budget)
    return prompt


def _offers(
    found: Sequence[Finding], budget: int, measure: Measure
) -> list[tuple[int, list[Span]]]:
    """Findings' places with some of their sentences, by their chance to help for their size.

    A memory's first sentences must also pay for its entry's head, so they are offered together.
    """
    offers = []
    for at, one in enumerate(found):
        if not one.chance:
            continue
        sized = [
            (one.chance * share, measure(one.memory.text[start:end]) + 1, (start, end))
            for start, end, share in one.sentences
        ]
        likeliest = max(sized, key=lambda own: own[0])
        sized.sort(key=lambda own: (own is not likeliest, -own[0] / own[1]))
        worth, size, together = 0.0, least_size(one.memory, measure) or 1, []
        for gain, cost, span in sized:
            if gain / cost >= worth / size:
                worth, size = worth + gain, size + cost
                together.append(span)
            else:
                offers.append((gain / cost, at, [span]))
        offers.append((worth / size, at, together))
    offers.sort(key=lambda offer: -offer[0])
    # The likeliest memory is shown however long it is, and before any can take its room.
    best = max(offers, key=lambda offer: found[offer[1]].chance, default=None)
    kept = [one for one in offers if one is not best and one[0] * budget >= PRICE]
    return [(at, spans) for _, at, spans in (best, *kept)] if best else []


def _with_others(
    found: Sequence[Finding], at: int, spans: list[Span]
) -> list[tuple[int, list[Span]]]:
    """After the question that it answers, and before the memories that seem to replace it."""
    parts = [(at, spans)]
    if (asked := found[at].question) is not None:
        parts.insert(0, (asked, [max(found[asked].sentences)[:2]]))
    for place in found[at].later:
        best = max(share for *_, share in found[place].sentences)
        parts.append((place, [one[:2] for one in found[place].sentences if 2 * one[2] >= best]))
    return parts


def _add_pins(prompt: Prompt, pins: Sequence[Finding], room: float) -> None:
    """If they do not all fit, the closest to the turn go first, and of equals the last stored."""
    if len(pins) <= room and prompt.add(
        ((one.memory, [(0, len(one.memory.text))]) for one in pins), room
    ):
        return
    misses = 0
    for pin in sorted(pins, key=lambda one: one.chance)[::-1]:
        misses += not prompt.add_most(pin.memory, pin.sentences[0][:2], room)
        if misses == _MOST_MISSES:
            return

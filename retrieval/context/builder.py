"""Build a prompt's lines: what goes in first when not everything fits."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from retrieval.api import MemoryApi, SearchOptions, choose_scopes
from retrieval.context import thresholds
from retrieval.context.findings import Finding, find, narrowed, view_of
from retrieval.context.prompt import Excerpt, Measure, Prompt
from retrieval.context.turns import what_to_search
from retrieval.memory import Memory
from retrieval.query.messages import QueryLike, as_turn, read_conversation, recent_messages
from retrieval.results import Hit
from retrieval.search.request import read_request
from retrieval.validation import check_count

Search = Callable[..., Sequence[Hit]]
_RANKED_PINS = 200
_MOST_MISSES = 20


class Context(NamedTuple):
    text: str
    memories: list[Memory]
    """One for each line of `text`."""


def build_context(
    api: MemoryApi,
    query: QueryLike,
    budget: int = 2000,
    measure: Measure = len,
    options: SearchOptions | None = None,
    *,
    limit: int | None = None,
    search: Search | None = None,
) -> Context:
    """Pins first, then the hits, best first. `measure` of the text never exceeds `budget`.

    limit: the most lines besides the pins.
    search: what ranks the memories, in place of `api.search`.
    """
    query, options, search = as_turn(query), options or {}, search or api.search
    check_count(budget, "budget", 0)
    if not callable(measure):
        raise TypeError(f"measure must be a function of a text, not {type(measure).__name__}.")
    # Small talk is not searched, but a wrong option should fail on the first turn all the same.
    scopes = choose_scopes(options.get("scope"), api.scope)
    zone = read_request(1, options, scopes, api.timezone, None).zone
    turn, recent = read_conversation(query).turn, recent_messages(query)

    asked = what_to_search(query, turn, recent)
    # The recent messages may have been stored, and would then take the first places.
    count = max(thresholds.MOST_HITS, limit or 0) + len(recent)
    hits = [] if asked is None else search(asked, count, **options)
    findings = find(api, hits, recent, options)
    pins = [Excerpt.opening(one) for one in api.pins(**view_of(options))]
    order = [*pins, *(one for found in findings for one in (*found.exchange, *found.later))]
    prompt = Prompt(
        order,
        budget,
        measure,
        zone=zone,
        own_scope=scopes[0],
        mask_secrets=api.mask_secrets,
        query=turn,
    )

    share = thresholds.PINS_SHARE if findings else 1
    if not prompt.has_room(pins, share):
        where = narrowed(options, {"pinned": True}) | {"min_relevance": None, "rerank": False}
        pins = _closest_first(pins, [] if asked is None else search(asked, _RANKED_PINS, **where))
    _add_pins(prompt, pins, share)
    _add_findings(prompt, findings, limit)
    if findings and all(one.hit in prompt or one.hit.memory.pinned for one in findings[:limit]):
        _add_pins(prompt, pins, 1)
    return Context(prompt.text, prompt.memories)


def _closest_first(pins: Sequence[Excerpt], hits: Sequence[Hit]) -> list[Excerpt]:
    """Pins that the search did not rank follow, the last stored first."""
    ranked = [Excerpt(hit.memory, hit.passage) for hit in hits]
    known, keys = {pin.key for pin in pins}, {one.key for one in ranked}
    # A memory that was pinned between the two reads has no place in this prompt.
    return [one for one in ranked if one.key in known] + [
        pin for pin in reversed(pins) if pin.key not in keys
    ]


def _add_pins(prompt: Prompt, pins: Sequence[Excerpt], share: float) -> None:
    """A pin that does not fit is passed over, until so many have been that the share is full."""
    misses = 0
    for pin in pins:
        misses += not prompt.add(pin, within=share)
        if misses == _MOST_MISSES:
            return


def _add_findings(
    prompt: Prompt,
    findings: Sequence[Finding],
    limit: int | None,
) -> None:
    def add(excerpts: Sequence[Excerpt], sparing: float = 0) -> None:
        for excerpt in excerpts:
            is_full = limit is not None and sum(not m.pinned for m in prompt.memories) >= limit
            if excerpt not in prompt and not is_full:
                prompt.add(excerpt, sparing=sparing)

    def add_exchanges(some: Sequence[Finding]) -> None:
        for finding in some:
            add([finding.hit])
            if finding.hit in prompt:
                add(finding.exchange)

    sure = findings[: thresholds.SURE_HITS][:limit]
    for at, finding in enumerate(sure):
        # A good hit is not cut for the sake of one that is most likely unrelated.
        worthy = [one.hit for one in sure[at + 1 :] if one.relevance >= thresholds.WORTH_A_LINE]
        waiting = [one for one in (finding.question, finding.reply, *worthy) if one]
        add([finding.hit], prompt.least_size(waiting))
    add_exchanges(sure)
    if sure and sure[0].hit in prompt:
        add(sure[0].later)
    # The closest pins have had their share. Only a sure hit may take more.
    rest = [one for one in findings[len(sure) :] if one.hit in prompt or not one.hit.memory.pinned]
    add([one.hit for one in rest[: thresholds.LIKELY_HITS - len(sure)]])
    for finding in sure:
        if finding.hit in prompt:
            add(finding.later)
    add_exchanges(rest)

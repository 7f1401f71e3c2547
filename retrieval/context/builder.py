"""Lay a turn's findings out as a prompt: what goes in first when not everything fits."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from retrieval.api import Handle, SearchOptions, choose_scopes
from retrieval.context import thresholds
from retrieval.context.prompt import Measure, Prompt
from retrieval.core.instants import find_zone
from retrieval.core.memory import Memory
from retrieval.core.results import Excerpt, Finding, Findings, Results
from retrieval.core.validation import check_count
from retrieval.query.messages import QueryLike, as_turn, read_conversation
from retrieval.rank.classic import ClassicBlend

_MOST_MISSES = 20


class Context(NamedTuple):
    text: str
    memories: list[Memory]
    """One for each line of `text`."""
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

    limit: the most lines besides the pins.
    blend: rank by this, and not as `search` does.
    """
    query, options = as_turn(query), options or {}
    check_count(budget, "budget", 0)
    if not callable(measure):
        raise TypeError(f"measure must be a function of a text, not {type(measure).__name__}.")
    findings = api._findings(query, max(thresholds.MOST_HITS, limit or 0), blend, options)
    prompt = Prompt(
        [
            one
            for found in (*findings.pins, *findings.found)
            for one in (*found.exchange, *found.later)
        ],
        budget,
        measure,
        zone=find_zone(options.get("timezone") or api.timezone),
        own_scope=choose_scopes(options.get("scope"), api.scope)[0],
        mask_secrets=api.mask_secrets,
        query=read_conversation(query).turn,
    )
    lay_out(prompt, findings, limit)
    return Context(prompt.text, prompt.memories, findings.search)


def lay_out(prompt: Prompt, findings: Findings, limit: int | None = None) -> None:
    """Pins first, then the hits, best first. It needs no store."""
    pins, found = [one.hit for one in findings.pins], findings.found
    share = thresholds.PINS_SHARE if found else 1
    if not prompt.has_room(pins, share):
        # The closest to the turn go first, and of equals the last stored.
        pins = [one.hit for one in sorted(findings.pins, key=lambda pin: pin.relevance)][::-1]
    _add_pins(prompt, pins, share)
    _add_findings(prompt, found, limit)
    if found and all(one.hit in prompt or one.hit.memory.pinned for one in found[:limit]):
        _add_pins(prompt, pins, 1)


def _add_pins(prompt: Prompt, pins: Sequence[Excerpt], share: float) -> None:
    """A pin that does not fit is passed over, until so many have been that the share is full."""
    misses = 0
    for pin in pins:
        misses += not prompt.add(pin, within=share)
        if misses == _MOST_MISSES:
            return


def _add_findings(prompt: Prompt, findings: Sequence[Finding], limit: int | None) -> None:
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
    least_size = cache(prompt.least_size)
    for at, finding in enumerate(sure):
        # A good hit is not cut for the sake of one that is most likely unrelated.
        worthy = [one.hit for one in sure[at + 1 :] if one.relevance >= thresholds.WORTH_A_LINE]
        waiting = [one for one in (finding.question, finding.reply, *worthy) if one]
        add([finding.hit], sum(least_size(one) for one in waiting if one not in prompt))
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

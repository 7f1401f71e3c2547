"""Find what a prompt could hold for one turn: the hits, and what each needs beside it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from retrieval.api import MemoryApi, SearchOptions, ViewOptions
from retrieval.context import thresholds
from retrieval.context.cleaning import cleaned_text
from retrieval.context.prompt import Excerpt, Key
from retrieval.context.turns import belong_together
from retrieval.errors import UnknownMemoryError
from retrieval.memory import Memory
from retrieval.query.messages import Message, searchable
from retrieval.results import Hit, Neighbours
from retrieval.text.sameness import statement

_TIDIED_CHARACTERS = 10_000


class Finding(NamedTuple):
    hit: Excerpt
    relevance: float
    question: Excerpt | None
    """The turn that the hit replies to."""
    reply: Excerpt | None
    later: Sequence[Excerpt] = ()
    """Later memories on the same subject, one of which may have replaced the hit."""

    @property
    def exchange(self) -> list[Excerpt]:
        """In the order in which they were said."""
        return [one for one in (self.question, self.hit, self.reply) if one]


def find(
    api: MemoryApi, hits: Sequence[Hit], recent: Sequence[Message], options: SearchOptions
) -> list[Finding]:
    """Best first. It is empty if the turn is about nothing that is remembered.

    `recent` are the conversation's last messages. If they were stored they match best of all,
    but the model has them already.
    """
    said = {
        (role, _wording(stored))
        for role, text in recent
        for stored in {text, cleaned_text(text, role, api.mask_secrets)}
    }

    def is_echo(memory: Memory) -> bool:
        return memory.speaker is not None and (memory.speaker, _wording(memory.text)) in said

    # A caller who gives `min_relevance` has chosen the threshold, and the search has applied it.
    is_judged = options.get("min_relevance") is not None
    if not hits or not (is_judged or max(hit.relevance for hit in hits) >= thresholds.ON_TOPIC):
        return []
    neighbours = _neighbours(api, hits, options)
    findings: dict[object, Finding] = {}
    rank = 0
    for hit in hits:
        finding = _with_exchange(hit, neighbours)
        if is_echo(hit.memory) and (not finding.reply or is_echo(finding.reply.memory)):
            continue
        rank += 1
        if is_judged or rank <= thresholds.SURE_HITS or hit.relevance >= thresholds.WORTH_A_LINE:
            findings.setdefault(_what_it_says(finding), finding)
    found = list(findings.values())
    if not is_judged and all(one.relevance < thresholds.ON_TOPIC for one in found):
        return []
    for at, finding in enumerate(found[: thresholds.FOLLOWED_HITS]):
        later = _later_versions(api, finding.hit.memory, options)
        found[at] = finding._replace(later=[one for one in later if not is_echo(one.memory)])
    return found


def view_of(options: SearchOptions) -> ViewOptions:
    """The options that say which memories may be shown."""
    given = {name: value for name, value in options.items() if name in ViewOptions.__annotations__}
    return cast(ViewOptions, given)


def narrowed(options: SearchOptions, where: dict[str, Any]) -> SearchOptions:
    both, own = options.copy(), options.get("where")
    both["where"] = {"$and": [own, where]} if own else where
    return both


def _neighbours(
    api: MemoryApi, hits: Sequence[Hit], options: SearchOptions
) -> dict[Key, Neighbours]:
    found: dict[Key, Neighbours] = {}
    turns = [hit for hit in hits if hit.memory.session]
    for scope in dict.fromkeys(hit.memory.scope for hit in turns):
        ids = [hit.id for hit in turns if hit.memory.scope == scope]
        beside = api.neighbours(ids, **view_of(options | {"scope": scope}))
        found |= {(scope, name): pair for name, pair in beside.items()}
    return found


def _with_exchange(hit: Hit, neighbours: dict[Key, Neighbours]) -> Finding:
    excerpt = Excerpt(hit.memory, hit.passage)
    before, after = neighbours.get(excerpt.key, (None, None))
    return Finding(
        excerpt,
        hit.relevance,
        Excerpt.ending(before) if before and belong_together(before, hit.memory) else None,
        Excerpt.opening(after) if after and belong_together(hit.memory, after) else None,
    )


def _what_it_says(finding: Finding) -> object:
    """Two findings are one if the same people said the same in the same minute."""
    when = finding.hit.memory.timestamp
    words = tuple((one.memory.speaker, _wording(one.memory.text)) for one in finding.exchange)
    return when and when.replace(second=0, microsecond=0), words


def _wording(text: str) -> str:
    """A long text is not tidied, because that would slow down every turn."""
    return statement(text) if len(text) <= _TIDIED_CHARACTERS else searchable(text)


def _later_versions(api: MemoryApi, memory: Memory, options: SearchOptions) -> list[Excerpt]:
    """A fact that changed is often told in other words, which the query need not match."""
    known = {"$gt": memory.timestamp} if memory.timestamp else {"$ne": None}
    view = view_of(narrowed(options, {"timestamp": known}) | {"scope": memory.scope})
    try:
        hits = api.related(
            str(memory.id), thresholds.LATER_VERSIONS, min_relevance=thresholds.SAME_SUBJECT, **view
        )
    except UnknownMemoryError:  # Another writer has deleted it since the search.
        return []
    return [Excerpt(hit.memory, hit.passage) for hit in hits]

"""Find what a prompt could hold for one turn: the pins, the hits, and what each needs beside it.

All of it comes from one snapshot of each scope. Nothing here depends on the prompt's budget.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from retrieval.context import thresholds
from retrieval.context.cleaning import cleaned_text
from retrieval.context.dialogue import belong_together, what_to_search
from retrieval.core.arrays import Array, both
from retrieval.core.instants import to_datetime
from retrieval.core.memory import Memory, Stored
from retrieval.core.results import POOL, Excerpt, Finding, Findings, Hit, Results
from retrieval.engine import read
from retrieval.engine.open_store import OpenStore
from retrieval.query.messages import (
    Message,
    QueryLike,
    read_conversation,
    recent_messages,
    searchable,
)
from retrieval.query.reader import READ_CHARACTERS, Query, literal_query
from retrieval.rank.classic import ClassicBlend, rank_classically
from retrieval.search.features import read_relevance
from retrieval.search.matches import Matches
from retrieval.search.pipeline import finish, first_stage, with_matches
from retrieval.search.request import Request
from retrieval.text.sameness import statement
from retrieval.text.secrets import MASK

_TIDIED_CHARACTERS = 10_000


def find(
    store: OpenStore,
    query: QueryLike,
    request: Request,
    mask_secrets: bool,
    blend: ClassicBlend | None = None,
) -> Findings:
    """`request.k` is the most hits that the prompt may show."""
    started, recent = time.perf_counter(), recent_messages(query)
    if (asked := what_to_search(read_conversation(query), recent)) is None:
        pins = read.pins(store, request.scopes, request.where, request.now, request.as_of)
        return Findings([Finding(Excerpt.opening(one), 0) for one in pins], [], None)
    # The recent messages may have been stored, and would then take the first places.
    count = request.k + len(recent)
    request = request._replace(k=count)
    if blend:
        request = request._replace(k=max(count, POOL), mode="dense", rerank=None)

    def work(matches: Matches) -> Findings:
        pool = first_stage(store, matches)
        results = finish(store, pool, request, started)
        hits = rank_classically(results, blend, to_datetime(request.now)) if blend else results
        rows = dict(zip(map(_key, pool.hits), pool.rows.tolist(), strict=True))
        ranked = [(hit, rows[_key(hit)]) for hit in hits[:count]]
        found = _findings(store, matches, ranked, _Echoes(recent, mask_secrets))
        report = Results([], [], results.rerank, results.seconds, results.degraded)
        return Findings(_pins(store, matches), found, report)

    return with_matches(store, asked, request, work)


@dataclass(eq=False)
class _Wording:
    """Equal for texts that state the same. Tidying is slow, so a hash of the start goes first."""

    text: str

    def __hash__(self) -> int:
        return hash("".join(self.text.split(None, 4)[:4]).casefold().rstrip(".!。！"))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Wording):
            return NotImplemented
        is_short = max(len(self.text), len(other.text)) <= _TIDIED_CHARACTERS
        return self.text == other.text or (
            is_short and statement(self.text) == statement(other.text)
        )


class _Echoes:
    """The conversation's last messages. If they were stored, the model still has them already."""

    def __init__(self, recent: Sequence[Message], mask_secrets: bool) -> None:
        self._recent, self._masks = recent, mask_secrets
        self._said = {(role, _Wording(text)) for role, text in recent}
        self._clean(mask_secrets=False)

    def __contains__(self, memory: Memory) -> bool:
        if self._masks and MASK in memory.text:
            # Masking is slow, and matters only for a memory that was masked.
            self._clean(mask_secrets=True)
            self._masks = False
        return (memory.speaker, _Wording(searchable(memory.text))) in self._said

    def _clean(self, mask_secrets: bool) -> None:
        for role, text in self._recent:
            if (stored := cleaned_text(text, role, mask_secrets)) != text:
                self._said.add((role, _Wording(stored)))


def _findings(
    store: OpenStore, matches: Matches, ranked: Sequence[tuple[Hit, int]], echoes: _Echoes
) -> list[Finding]:
    """Best first. It is empty if the turn is about nothing that is remembered."""
    # A caller who gives `min_relevance` has chosen the threshold, and the search has applied it.
    is_judged = matches.request.min_relevance is not None
    if not any(is_judged or hit.relevance >= thresholds.ON_TOPIC for hit, _ in ranked):
        return []
    around = matches.view.neighbours(np.array([row for _, row in ranked]), matches.eligible)
    distinct: dict[object, tuple[Finding, int]] = {}
    rank = 0
    for (hit, row), (before, after) in zip(ranked, around, strict=True):
        is_worthy = is_judged or hit.relevance >= thresholds.WORTH_A_LINE
        if not is_worthy and rank >= thresholds.SURE_HITS:
            continue
        finding = _with_exchange(hit, before, after)
        if hit.memory not in echoes or (finding.reply and finding.reply.memory not in echoes):
            rank += 1
            distinct.setdefault(_what_it_says(finding), (finding, row))
    found = [finding for finding, _ in distinct.values()]
    if not is_judged and all(one.relevance < thresholds.ON_TOPIC for one in found):
        return []
    for at, (finding, row) in enumerate([*distinct.values()][: thresholds.FOLLOWED_HITS]):
        later = _later_versions(store, matches, row, finding.hit.memory)
        found[at] = finding._replace(later=[one for one in later if one.memory not in echoes])
    return found


def _with_exchange(hit: Hit, before: Stored | None, after: Stored | None) -> Finding:
    memory, scope, question, reply = hit.memory, str(hit.memory.scope), None, None
    if before and belong_together(before.record, memory):
        question = Excerpt.ending(before.to_memory(scope))
    if after and belong_together(memory, after.record):
        reply = Excerpt.opening(after.to_memory(scope))
    return Finding(Excerpt(memory, hit.passage), hit.relevance, question, reply)


def _what_it_says(finding: Finding) -> object:
    """Two findings are one if the same people said the same in the same minute."""
    when = finding.hit.memory.timestamp
    words = [(one.memory.speaker, _Wording(one.memory.text)) for one in finding.exchange]
    return when and when.timestamp() // 60, *words


def _later_versions(store: OpenStore, matches: Matches, row: int, memory: Memory) -> list[Excerpt]:
    """A fact that changed is often told in other words, which the query need not match."""
    (view, row), text = matches.view.part(row), memory.text[:READ_CHARACTERS]
    # Beside a vector, the text's keywords would add little, and would take most of the time.
    query = Query(text, [], text) if view.snapshots[0].vectors else literal_query(text)
    like = Matches.like(view, row, query, matches.request._replace(mode="memory"))
    best = like.meaning.nearest if like.meaning else like.keywords.best
    least = thresholds.SAME_MEANING if like.meaning else thresholds.SAME_SUBJECT
    times = view.columns["timestamp"]
    rows = best(both(like.eligible, times > times[row]), thresholds.LATER_VERSIONS)
    rows = rows[read_relevance(like, rows, store.weights_in_use()) >= least]
    return _excerpts(like, rows, view.load(rows))


def _excerpts(matches: Matches, rows: Array, memories: Sequence[Stored | None]) -> list[Excerpt]:
    """Without the memories that are too damaged to read."""
    rows, sound = rows[[one is not None for one in memories]], list(filter(None, memories))
    parts = zip(sound, matches.view.scope_names(rows), matches.best_texts(rows, sound), strict=True)
    return [Excerpt(one.to_memory(scope), passage) for one, scope, passage in parts]


def _pins(store: OpenStore, matches: Matches) -> list[Finding]:
    """In the order in which they were stored."""
    found: list[Finding] = []
    for snapshot, scope, start in matches.view:
        if pins := {one.serial: one for one in scope.pinned()}:
            rows = start + snapshot.rows_of(list(pins))
            rows = rows if matches.eligible is None else rows[matches.eligible[rows]]
            memories = [pins[at] for at in snapshot.columns["serial"][rows - start].tolist()]
            relevance = read_relevance(matches, rows, store.weights_in_use()).tolist()
            found += map(Finding, _excerpts(matches, rows, memories), relevance)
    return found


def _key(hit: Hit) -> tuple[str | None, str]:
    return hit.memory.scope, hit.id

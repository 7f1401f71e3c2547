"""Find what a prompt could hold for one turn: the pins, the hits, and what each needs beside it.

All of it comes from one snapshot of each scope. Nothing here depends on the prompt's budget.
"""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from retrieval.context.cleaning import cleaned_text
from retrieval.context.dialogue import leans_on, what_to_search
from retrieval.context.sentences import read_sentences
from retrieval.context.shortlist import Shortlist, rank_distinct, shortlist
from retrieval.context.versions import later_versions
from retrieval.core.arrays import Array
from retrieval.core.instants import to_datetime
from retrieval.core.results import POOL, Finding, Findings, Results
from retrieval.engine import read
from retrieval.engine.open_store import OpenStore
from retrieval.query.messages import Message, QueryLike, read_conversation, recent_messages
from retrieval.rank.classic import ClassicBlend, rank_classically
from retrieval.rank.fusion import Scored
from retrieval.rank.relevance import chance
from retrieval.rank.weights import Weights
from retrieval.search.features import read_relevance
from retrieval.search.matches import Matches
from retrieval.search.pipeline import finish, with_matches
from retrieval.search.pool import Pool, select
from retrieval.search.request import Request
from retrieval.text.passages import PASSAGE_BYTES
from retrieval.text.sameness import wording_hash
from retrieval.text.traits import asks, is_small_talk

LEAST_NEED = 0.15
"""A turn that is less likely than this to need a memory gets none."""
_LEAST_CHANCE = 0.01
_DOUBT = 2.0
"""Another embedder tells less well what a turn needs, so its prompts hold more."""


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
        return Findings([Finding(one, 0, [(0, PASSAGE_BYTES, 1)]) for one in pins], [], None)
    if blend:
        request = request._replace(k=max(request.k, POOL), mode="dense", rerank=None)
    elif request.rerank:
        # A prompt holds only the first few hits, which a swap at the end would never reach.
        request = request._replace(rerank=replace(request.rerank, reorder=True))
    known = known_wordings(recent, asked.turn, mask_secrets)

    def work(matches: Matches) -> Findings:
        weights = store.weights_in_use(matches.has_default_model)
        ranking = rank_distinct(matches, weights, known)
        ranking, report = _second_stage(store, matches, ranking, weights, blend, started)
        listed = shortlist(matches, ranking, weights)
        found = _findings(matches, ranking, listed, weights, known) if listed else []
        return Findings(_pins(matches, weights), found, report)

    return with_matches(store, asked, request, work)


def known_wordings(recent: Sequence[Message], turn: str, mask_secrets: bool) -> set[int]:
    """The last messages may have been stored, but the model has them already."""
    said = recent or [Message("user", turn)] * asks(turn)
    return {
        wording_hash(form, role)
        for role, text in said
        for form in {text, cleaned_text(text, role, mask_secrets)}
    }


def _second_stage(
    store: OpenStore,
    matches: Matches,
    ranking: Scored,
    weights: Weights,
    blend: ClassicBlend | None,
    started: float,
) -> tuple[Scored, Results]:
    """With the hits of the reranker or the blend in the first places, and how the search went."""
    request, pool = matches.request, Pool([], [], ranking.rows[:0], [], matches.embedded)
    if request.rerank or blend:
        pool = select(matches, ranking, weights)
    results = finish(store, pool, request, started)
    if hits := rank_classically(results, blend, to_datetime(request.now)) if blend else results:
        keys = [(hit.memory.scope, hit.id) for hit in pool.hits]
        first = [pool.rows[keys.index((hit.memory.scope, hit.id))] for hit in hits]
        ranking = ranking._replace(rows=np.array([*dict.fromkeys([*first, *ranking.rows])]))
    return ranking, Results([], [], results.rerank, results.seconds, results.degraded)


def _findings(
    matches: Matches, ranking: Scored, listed: Shortlist, weights: Weights, known: set[int]
) -> list[Finding]:
    """Best first, and then those that are only needed beside another."""
    view, chances = matches.view, chance(listed.clues, weights.memory)
    chances = chances if matches.has_default_model else np.minimum(_DOUBT * chances, 1)
    if is_listing := matches.request.min_relevance is not None or not matches.query.has_topic:
        # The caller's threshold, or the time that the query names, has said what is wanted.
        chances = np.maximum(chances, np.arange(1, len(chances) + 1) ** -0.5)
    elif chance(listed.need, weights.need) < LEAST_NEED:
        return []
    if not (kept := chances >= _LEAST_CHANCE).any():
        return []
    rows, passages, chances = listed.rows[kept], listed.passages[kept], chances[kept]
    later = later_versions(matches, ranking.rows, rows, weights)
    before = view.beside(rows, "previous", matches.eligible)
    asking = view.columns["asks"][before] & (before != rows)
    questions = dict(zip(rows[asking].tolist(), before[asking].tolist(), strict=True))
    others = {*questions.values(), *(row for own in later.values() for row in own)}
    if len(beside := np.array(sorted(others.difference(rows.tolist())), np.intp)):
        rows, passages = np.append(rows, beside), np.append(passages, matches.best_passages(beside))
        chances = np.append(chances, np.zeros(len(beside)))
    found = _read(matches, rows, passages, chances, weights, is_listing or not matches.meaning)
    found = {row: one for row, one in found.items() if view.columns["wording"][row] not in known}
    places = {row: at for at, row in enumerate(found)}
    for row, one in found.items():
        asked = found.get(questions.get(row, -1))
        if asked and leans_on(one.memory, asked.memory):
            one = one._replace(
                chance=max(one.chance, asked.chance), question=places[questions[row]]
            )
        elif one.memory.session and is_small_talk(one.memory.text):
            one = one._replace(chance=0)
        found[row] = one._replace(later=[places[at] for at in later.get(row, ()) if at in places])
    return list(found.values())


def _read(
    matches: Matches, rows: Array, passages: Array, chances: Array, weights: Weights, whole: bool
) -> dict[int, Finding]:
    """By row, without the memories that are too damaged to read."""
    loaded = matches.view.load(rows)
    if not (memories := list(filter(None, loaded))):
        return {}
    sound = list(map(bool, loaded))
    rows, passages, chances = rows[sound], passages[sound], chances[sound]
    owners, spans, clues, is_alone = read_sentences(matches, rows, passages, memories)
    within = np.maximum(chance(clues, weights.sentence), np.maximum(is_alone, 0.5 * whole))
    scopes, found = matches.view.scope_names(rows), dict[int, Finding]()
    numbers, needed = rows.tolist(), chances.tolist()
    for at, span, share in zip(owners, spans, within.tolist(), strict=True):
        if (one := found.get(numbers[at])) is None:
            one = found[numbers[at]] = Finding(memories[at].to_memory(scopes[at]), needed[at], [])
        # The sentences of a memory's lesser passages count for less.
        one.sentences.append(
            (*span, share * min(needed[at] / one.chance, 1) if one.chance else share)
        )
    return found


def _pins(matches: Matches, weights: Weights) -> list[Finding]:
    """In the order in which they were stored, each with its best passage."""
    found: list[Finding] = []
    for snapshot, scope, start in matches.view:
        if pins := {one.serial: one for one in scope.pinned()}:
            rows = start + snapshot.rows_of(list(pins))
            rows = rows if matches.eligible is None else rows[matches.eligible[rows]]
            memories = [pins[at] for at in snapshot.columns["serial"][rows - start].tolist()]
            relevance = read_relevance(matches, rows, weights).tolist()
            numbers = matches.best_passages(rows) - matches.view.columns["first_passage"][rows]
            found += [
                Finding(one.to_memory(scope.name), near, [(start, end, 1)])
                for one, near, at in zip(memories, relevance, numbers.tolist(), strict=True)
                for start, end in [one.spans[at]]
            ]
    return found

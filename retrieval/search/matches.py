"""Put a query to the indexes of a search's scopes."""

from collections.abc import Generator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from retrieval.arrays import Array, ranges
from retrieval.embed.base import unit
from retrieval.embed.encoder import unrelated_cosine
from retrieval.errors import UnknownMemoryError
from retrieval.index.keywords import Keywords
from retrieval.index.meaning import Meaning
from retrieval.index.sessions import turns_around
from retrieval.index.view import View
from retrieval.memory import Stored
from retrieval.open_store import OpenStore
from retrieval.query.long_turns import LONG_TURN, find_point
from retrieval.query.messages import Conversation
from retrieval.query.reader import literal_query
from retrieval.search.embedded_query import EmbeddedQuery, embed, read
from retrieval.search.request import Request
from retrieval.store import catalog
from retrieval.store.interrupts import guarded

_MOST_READINGS = 3
_LIKE_CHARACTERS = 2000


class Like(NamedTuple):
    """A stored memory as the query."""

    id: str


class Matches:
    """How each row matches the query. It may be used only while the scopes are held."""

    def __init__(self, view: View, turn: str, embedded: EmbeddedQuery, request: Request) -> None:
        self.view, self.mode, self.now = view, request.mode, request.now
        self.turn = find_point(turn) if len(turn) > LONG_TURN else turn
        self.query = query = embedded.query
        self.tokens, self.embedding_seconds = embedded.tokens, embedded.seconds
        self.continuity, self.degraded = embedded.continuity, embedded.degraded
        self.visible = view.visible(request.now, request.as_of)
        """A mask of the rows that are neither superseded nor expired. None is all rows."""
        self.eligible = self.visible
        """A mask of the visible rows that pass the filter. Only these may be returned."""
        if request.where:
            self.restrict(view.matching(request.where))
        self.by_named = view.spoken_by(query.speakers) if query.speakers else None
        """A mask of the rows by a speaker whom the query names. None if it names none."""
        self.keywords = Keywords(view, query.terms if query.has_topic else [])
        self.earlier_keywords = (
            Keywords(view, query.earlier_terms, corrects=False) if query.earlier_terms else None
        )
        self.meaning, self.earlier_meaning = (
            Meaning(view, one, embedded.unrelated, request.exact)
            if one is not None and view.live
            else None
            for one in (embedded.vector, embedded.earlier_vector)
        )

    def restrict(self, mask: Array) -> None:
        self.eligible = mask if self.eligible is None else mask & self.eligible

    def window(self, rows: Array) -> Array:
        """Five lines: the two turns before each of the rows, the rows, and the two after.

        Where no such turn is visible, the nearest one stands in for it.
        """
        columns = self.view.columns
        return turns_around(columns["previous"], columns["next"], self.visible, rows).reshape(5, -1)

    def passage_numbers(self, rows: Array) -> Array:
        """Which of each memory's passages matches best, from 0."""
        return self.view.each(rows, self._passage_numbers)

    def best_passages(self, rows: Array, memories: Sequence[Stored]) -> list[str]:
        if not any(one.passage_ends for one in memories):
            return [one.record.text for one in memories]
        return [
            one.record.text[slice(*one.spans[at])].strip() if one.passage_ends else one.record.text
            for one, at in zip(memories, self.passage_numbers(rows).tolist(), strict=True)
        ]

    def _passage_numbers(self, scope: int, rows: Array) -> Array:
        index = self.view.indexes[scope]
        if not index.is_split or (counts := index.rows["passages"].take(rows)).sum() == len(rows):
            return np.zeros(len(rows), np.intp)
        firsts = index.rows["first_passage"].take(rows)
        every, starts = ranges(firsts, counts), counts.cumsum() - counts
        scores = 2 * self.keywords.in_passages(scope, every)
        if self.meaning:
            self.meaning.parts[scope].of_rows(rows)
            scores = scores + self.meaning.standardised(
                self.meaning.parts[scope].of_passages(every)
            )
        # Sorted by memory and then by falling score, each memory's best passage comes first.
        order = np.lexsort((-scores, np.arange(len(rows)).repeat(counts)))
        numbers: Array = order.take(starts) - starts
        return numbers


@guarded
def match(
    store: OpenStore, asked: Conversation | Like, request: Request
) -> Generator[Matches, None, None]:
    """Holds the scopes for the block.

    The query is embedded before they are taken, so that other searches need not wait. What is
    embedded depends on the speakers in the scopes, and on the store's embedder. If a writer has
    changed either meanwhile, the query is embedded again.
    """
    if isinstance(asked, Like):
        with store.indexes.several(request.scopes) as held:
            yield _match_stored(View(held), asked.id, request)
        return
    known = [index for name in request.scopes if (index := store.indexes.peek(name))]
    casts = [index.cast for index in known] if any(index.live for index in known) else None
    for reading in count(1):
        seen = [(cast, cast.version) for cast in casts or ()]
        # An empty scope needs no model, so none is loaded before the scopes have been seen.
        embedded = None if casts is None else embed(store, read(asked, casts, request), request)
        with store.indexes.several(request.scopes) as held:
            view, casts = View(held), [index.cast for index, _ in held]
            if not view.live:
                yield Matches(view, asked.turn, EmbeddedQuery(literal_query(asked.turn)), request)
                return
            generation = max(scope.generation for _, scope in held)
            is_same_model = embedded is None or embedded.generation in (None, generation)
            if embedded and is_same_model:
                is_current = seen == [(cast, cast.version) for cast in casts]
                # A writer may change the speakers without end, so the last reading stands.
                is_current = is_current or reading >= _MOST_READINGS
                if is_current or read(asked, casts, request) == embedded.query:
                    yield Matches(view, asked.turn, embedded, request)
                    return
        if not is_same_model:
            store.embedder.refresh(store.database, for_search=True)


def _match_stored(view: View, memory_id: str, request: Request) -> Matches:
    if not (found := view.find(memory_id)):
        raise UnknownMemoryError(memory_id, request.scopes[0])
    row, stored = found
    text, scope = stored.record.text[:_LIKE_CHARACTERS], view.scopes[view.locate(row)[0]]
    embedded, record = EmbeddedQuery(literal_query(text)), catalog.active_embedder(scope.db)
    if record and record.dimensions and request.mode != "lexical":
        vectors = scope.vectors([stored.serial], len(stored.spans))
        vector = unit(vectors.sum(axis=0, dtype=np.float32))
        embedded = embedded._replace(
            vector=vector, unrelated=unrelated_cosine(record.probe_vectors)
        )
    elif request.mode == "dense":
        raise ValueError('mode="dense" needs an embedder, but this is keywords only.')
    if request.mode == "memory":
        request = request._replace(mode="lexical" if embedded.vector is None else "dense")
    matches = Matches(view, text, embedded, request)
    matches.restrict(np.arange(view.size) != row)
    return matches

"""The facts that a caller has drawn from a conversation's turns."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from retrieval.core.memory import Record, as_json
from retrieval.engine.open_store import OpenStore
from retrieval.store import items
from retrieval.store.items import OBSERVED, Item, State, key_of, mark_of
from retrieval.store.reader import ScopeReader
from retrieval.text.terms import terms
from retrieval.write.entries import Entry
from retrieval.write.remember import Known

MOST_SOURCES = 8
_COMMON = 200
"""A word that more turns have says nothing about which of them a fact came from."""


class Facts:
    def __init__(self, store: OpenStore, scope: str, session: str, given: Sequence[Entry]) -> None:
        self._session, self._given = session, given
        self._known = Known(store, scope, given)

    def plan(
        self, scope: ScopeReader, turns: Sequence[Record], *, is_news: bool, now: int
    ) -> tuple[list[tuple[Entry, Item]], list[Entry]]:
        """The new facts with their rows of the record, and the known ones that have changed.

        is_news: the turns are new, so a known fact has been told again.
        """
        names = (self._item(one.record).name or 0 for one in self._given)
        rows = items.having(scope, "name", names)
        gone = {one.name for one in rows if one.state >= State.CORRECTED}
        # Without a new turn nothing has been told again, so a superseded fact stays so.
        serials = [] if is_news else [one.serial for one in rows]
        taken = {one.record.text for one in scope.by_serial(serials)}
        sources = _Sources(turns)
        facts = [
            one._replace(record=one.record._replace(derived_from=as_json(sources.of(one.record))))
            for one in self._given
            if self._item(one.record).name not in gone and one.record.text not in taken
        ]
        time = (turns[-1].timestamp if turns else None) or now
        new, restated, _ = self._known.merge(scope, facts, time, now, renews=is_news)
        return [(one, self._item(one.record)) for one in new], restated

    def _item(self, fact: Record) -> Item:
        mark = mark_of(fact.text)
        return Item(-1, OBSERVED, mark, name=key_of(self._session, "fact", str(mark)))


class _Sources:
    def __init__(self, turns: Sequence[Record]) -> None:
        self._ids = [one.id for one in turns]
        self._all = set(self._ids)
        self._having: dict[str, list[int]] = defaultdict(list)
        for at, turn in enumerate(turns if len(turns) > MOST_SOURCES else ()):
            for term in set(terms(turn.text)):
                self._having[term].append(at)

    def of(self, fact: Record) -> list[str]:
        """It rests on all of a few turns, or on those of many that share its rarest words."""
        if not self._all.isdisjoint(fact.sources):
            return list(fact.sources)
        shared: Counter[int] = Counter()
        for places in (self._having.get(term, []) for term in sorted(set(terms(fact.text)))):
            if len(places) <= _COMMON:
                shared.update(dict.fromkeys(places, _COMMON // max(len(places), 1)))
        likeliest = sorted(at for at, _ in shared.most_common(MOST_SOURCES))
        return [*fact.sources, *([self._ids[at] for at in likeliest] or self._ids[-MOST_SOURCES:])]

"""What a write would change in a scope, and the drafts that it needs for that."""

from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

from retrieval.memory import Stored
from retrieval.store.reader import ScopeReader
from retrieval.store.writer import Draft
from retrieval.store_embedder import Bound
from retrieval.write.drafts import Wording, prepare_drafts
from retrieval.write.entries import Entry


class Changes(NamedTuple):
    scope: ScopeReader
    entries: list[Entry]
    """Those that differ from what is stored."""
    existing: dict[str, Stored]
    """What is stored under their ids, damaged or not."""

    @staticmethod
    def of(
        scope: ScopeReader,
        plan: Callable[[ScopeReader], Sequence[Entry]],
        absent: Set[str] = frozenset(),
    ) -> "Changes":
        """`absent` are ids that are known not to be stored."""
        planned = plan(scope)
        ids = (one.record.id for one in planned if one.record.id not in absent)
        existing = scope.by_id(ids, damaged=True)
        # Writing a memory again, even unchanged, mends its vectors and token data.
        replaced = [
            old
            for one in planned
            if not one.only_if_new and (old := existing.get(one.record.id))
            if old.record.wording == one.record.wording
        ]
        existing |= {one.record.id: one for one in scope.with_derived_damage(replaced)}

        def is_kept(entry: Entry) -> bool:
            old = existing.get(entry.record.id)
            return bool(
                old and not old.damage and (entry.only_if_new or old.record == entry.record)
            )

        return Changes(scope, [one for one in planned if not is_kept(one)], existing)

    @property
    def new_ids(self) -> set[str]:
        return {one.record.id for one in self.entries} - self.existing.keys()

    @property
    def reworded(self) -> list[Entry]:
        """The entries that must be embedded."""
        return [one for one in self.entries if self.reusable(one) is None]

    def reusable(self, entry: Entry) -> Stored | None:
        """The stored memory, if all that was derived from it holds for the entry too."""
        old = self.existing.get(entry.record.id)
        is_same = old and not old.damage and old.record.wording == entry.record.wording
        return old if is_same else None


class Drafts:
    """Kept between the attempts of one write, so that nothing is embedded twice."""

    def __init__(self) -> None:
        self.bound: Bound | None = None
        self._prepared: dict[Wording, Draft] = {}

    def bind(self, latest: Bound) -> None:
        if self.bound is None or self.bound.record != latest.record:
            self.bound, self._prepared = latest, {}

    def prepare(self, entries: Sequence[Entry]) -> None:
        lacking = [one for one in entries if one.record.wording not in self._prepared]
        if lacking and self.bound:
            self._prepared |= prepare_drafts(lacking, self.bound)

    def cover(self, changes: Changes) -> bool:
        return all(one.record.wording in self._prepared for one in changes.reworded)

    def of(self, changes: Changes) -> list[Draft]:
        return [
            Draft(one.record, old.passage_ends, old.estimated_type, old.estimated_importance, None)
            if (old := changes.reusable(one))
            else self._prepared[one.record.wording]._replace(record=one.record)
            for one in changes.entries
        ]

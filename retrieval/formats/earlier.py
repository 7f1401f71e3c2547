"""Find the memory that a row became when it was imported with less, such as without its time.

A row without an id gets one from its content, so the same row with a time has another id. It must
complete the stored memory instead of being added beside it.
"""

import json
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, count
from typing import Any

from retrieval.memory import Record, Stored
from retrieval.store.reader import ScopeReader
from retrieval.store.sqlite.scratch import Scratch
from retrieval.write.entries import Entry, with_derived_id

_FIELDS = ("timestamp", "speaker", "session")
_Values = tuple[Any, ...]
_Repeats = dict[_Values, deque[str]]


def earlier_ids(entry: Entry, chosen: Mapping[str, tuple[str, Any]]) -> list[str]:
    """The ids that the row would have had without its time, or without some of its `--column`s."""
    record = entry.record
    earlier = [record._replace(timestamp=None)] if record.timestamp is not None else []
    mapped = [name for name in _FIELDS if name in chosen and getattr(record, name) is not None]
    for names in (one for size in range(len(mapped)) for one in combinations(mapped, size + 1)):
        metadata = json.loads(record.metadata or "{}") | dict(chosen[name] for name in names)
        lacking: dict[str, Any] = dict.fromkeys(names)
        earlier.append(record._replace(metadata=json.dumps(metadata), **lacking))
    return [with_derived_id(entry._replace(record=one), lambda *_: 1).record.id for one in earlier]


class EarlierRows:
    """For one import. No stored memory stands for two rows."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._repeats: dict[tuple[str, str], _Repeats] = {}

    def resolve(
        self, scope: ScopeReader, rows: Sequence[tuple[Entry, Sequence[str]]]
    ) -> Iterator[Entry]:
        """For each entry with its `earlier_ids`, what to write in its place."""
        wanted = [entry.record.id for entry, names in rows if names]
        wanted += [f"{name}{end}" for _, names in rows for name in names for end in ("", "-2")]
        stored = scope.by_id(wanted)
        for entry, names in rows:
            if not entry.only_if_new:
                yield entry
                continue
            known = [name for name in names if name in stored or f"{name}-2" in stored]
            if entry.record.id in stored:
                known = []
            found = (self._complete(scope, stored, name, entry.record) for name in known)
            if record := next(filter(None, found), None):
                yield entry._replace(record=record, only_if_new=False)
                continue
            while not self._is_first("taken", scope, entry.record.id):
                entry = with_derived_id(entry, self._scratch.count)
            yield entry

    def _complete(
        self, scope: ScopeReader, stored: Mapping[str, Stored], first: str, new: Record
    ) -> Record | None:
        """Only what the memory lacks is filled in, so a correction made since then stays."""
        repeats, values = self._repeats_of(scope, stored, first), _values(new)
        # One that has all these values comes first, whatever the order of the rows is now.
        for size in range(len(_FIELDS) + 1):
            for lacking in combinations(range(len(_FIELDS)), size):
                key = tuple(None if at in lacking else one for at, one in enumerate(values))
                while repeats.get(key):
                    name = repeats[key].popleft()
                    is_free = self._is_first("taken", scope, name) or key == values
                    if is_free and self._is_first("completed", scope, name):
                        old = stored.get(name) or scope.by_id([name]).get(name)
                        return old and old.record._replace(
                            timestamp=new.timestamp, speaker=new.speaker, session=new.session
                        )
        return None

    def _repeats_of(self, scope: ScopeReader, stored: Mapping[str, Stored], first: str) -> _Repeats:
        """The ids of the rows that were alike, which are `first`, `first`-2 and so on."""
        if (scope.name, first) in self._repeats:
            return self._repeats[scope.name, first]
        repeats: _Repeats = defaultdict(deque)
        if first in stored:
            repeats[_values(stored[first].record)].append(first)
        if f"{first}-2" in stored:
            self._repeats[scope.name, first] = repeats
            for start in count(2, 100):
                names = [f"{first}-{number}" for number in range(start, start + 100)]
                if not (page := scope.by_id(names)):
                    break
                for name in filter(page.__contains__, names):
                    repeats[_values(page[name].record)].append(name)
        return repeats

    def _is_first(self, use: str, scope: ScopeReader, name: str) -> bool:
        return self._scratch.count(use, scope.name, name) == 1


def _values(record: Record) -> _Values:
    return record.timestamp, record.speaker, record.session

"""Which turn comes before and after each, in a session's order: timestamp, then insertion."""

import numpy as np

from retrieval.arrays import Array, Table
from retrieval.index.coded import MISSING, CodedColumn
from retrieval.kernel import compiled

_NO_ROW = -1
_FEW = 32


@compiled
def turns_around(previous: Array, following: Array, visible: Array | None, rows: Array, /) -> Array:
    """The five lines of `Matches.window`, one after another."""

    def step(links: Array, start: Array) -> Array:
        beside = links.take(start)
        return beside if visible is None else np.where(visible.take(beside), beside, start)

    before, after = step(previous, rows), step(following, rows)
    return np.concatenate([step(previous, before), before, rows, after, step(following, after)])


class Sessions:
    """Keeps the columns "previous" and "next" of `rows`. With no such turn, a row has itself."""

    def __init__(self, rows: Table) -> None:
        self.column = CodedColumn()
        self._rows = rows
        self._ends = Table(last=np.int32)

    def link(self, added: Array, dead: Array) -> None:
        self._ends.append(len(self.column.values) - len(self._ends), {"last": _NO_ROW})
        if len(dead) or len(added) > _FEW or not all(map(self._append, added.tolist())):
            self._relink(np.concatenate([added, dead]))

    def _append(self, row: int) -> bool:
        """The usual case, which reads no other row: a session's newest turn."""
        rows, session = self._rows, self.column.codes[row]
        if session == MISSING:
            return True
        if (last := self._ends["last"][session]) != _NO_ROW:
            if any(rows[name][row] < rows[name][last] for name in ("timestamp", "serial")):
                return False
            rows["next"][last], rows["previous"][row] = row, last
        self._ends["last"][session] = row
        return True

    def _relink(self, changed: Array) -> None:
        rows, codes = self._rows, self.column.codes
        touched = np.zeros(len(self.column.values), bool)
        touched[codes.take(changed)] = True
        touched[MISSING] = False
        if not touched.any():
            return
        turns = self._in_order(np.flatnonzero(touched.take(codes) & rows["alive"]))
        sessions = codes.take(turns)
        together = sessions[:-1] == sessions[1:]
        rows["previous"][turns] = rows["next"][turns] = turns
        self._ends["last"][touched] = _NO_ROW
        earlier, later = turns[:-1][together], turns[1:][together]
        rows["next"][earlier], rows["previous"][later] = later, earlier
        ends = turns[rows["next"].take(turns) == turns]
        self._ends["last"][codes.take(ends)] = ends

    def _in_order(self, turns: Array) -> Array:
        """Turns mostly arrive in order, so only the sessions where they did not are sorted."""
        turns = turns.take(self.column.codes.take(turns).argsort(kind="stable"))
        sessions = self.column.codes.take(turns)
        serials, times = self._rows["serial"].take(turns), self._rows["timestamp"].take(turns)
        backwards = (times[1:] < times[:-1]) | (serials[1:] < serials[:-1])
        unsorted = sessions[1:][backwards & (sessions[1:] == sessions[:-1])]
        if len(unsorted):
            at = np.flatnonzero(np.isin(sessions, unsorted))
            turns[at] = turns[at][np.lexsort((serials[at], times[at], sessions[at]))]
        return turns

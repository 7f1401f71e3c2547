"""Follow one writer of the soak through its lives, and judge what the store shows of its notes."""

import random
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from retrieval.eval.soak.model import Contested, State, Write, differences
from retrieval.eval.soak.plan import Planner
from retrieval.eval.soak.traces import TEXT_MARKER, Traces, find_in_files, traces_of
from retrieval.eval.soak.writer import Look, Outcome, Sight

_IN_DOUBT = ("interrupted", "in doubt", "killed")
_REPEATED_SHARE = 0.7
_SEARCHED_SHARE, _SEARCHES = 0.25, 2


class Ledger:
    """Its calls come in turn: `begin` a write, `end` it, and `settle` it by what `look` reads."""

    def __init__(self, number: int, seed: int, contested: Contested, tally: Counter[str]) -> None:
        self.planner = Planner(number, seed, contested)
        self.state: State = {}
        self._contested, self._tally = contested, tally
        self._chance = random.Random(f"ledger {seed} {number}")
        self._ids: dict[str, str] = {}
        self._write: Write | None = None
        self._ending = "acknowledged"
        self._if_made: State = {}
        self._ever: Traces = {}
        self._unaudited: set[str] = set()

    def begin(self) -> Write:
        """A write that failed or was cut off is mostly repeated, as an agent would repeat it."""
        has_failed = self._ending not in ("acknowledged", "invalid")
        if not (self._write and has_failed and self._chance.random() < _REPEATED_SHARE):
            self._write = self.planner.plan(self.state, self._ids)
        self._if_made = self._write.effect(self.state)
        self._ever |= traces_of(self._if_made.values())
        self._unaudited |= self._changed_markers()
        return self._write

    def end(self, outcome: Outcome, file: Path | None, *, is_disk_full: bool) -> list[str]:
        write, self._ending = self._write, outcome.ending
        assert write is not None
        self._tally[outcome.ending] += 1
        self._tally["warned"] += outcome.has_warned
        problems = []
        if outcome.ending == "acknowledged":
            self._tally[write.call] += 1
            self._contested.acknowledge(write.contested)
            changed = abs(len(self._if_made) - len(self.state))
            if write.is_invalid:
                problems.append("A link to an unknown id was accepted.")
            if outcome.counted not in (None, changed) and not write.contested:
                problems.append(f"It counted {outcome.counted} memories, and not {changed}.")
            if file and not outcome.has_warned:
                # A delete also clears what earlier calls, cut off or short of space, left behind.
                due = self._ever if write.is_deletion else traces_of(self.state.values())
                problems += self._left_over(file, due, self._if_made)
        elif outcome.ending in _IN_DOUBT:
            self._contested.doubt(write.contested)
        elif not (write.is_invalid if outcome.ending == "invalid" else is_disk_full):
            problems.append(f"Nothing explains the error: {outcome.error}")
        return self._blamed(problems)

    def look(self, *, is_audit: bool = False) -> Look:
        """An audit searches for every wording that has come or gone since the last audit."""
        markers = sorted(self._unaudited if is_audit else self._changed_markers())
        self._chance.shuffle(markers)
        if is_audit:
            self._unaudited = set()
        else:
            # Writers that searched after every write would seldom be writing at the same time.
            is_searched = self._ending != "acknowledged" or self._chance.random() < _SEARCHED_SHARE
            markers = markers[: _SEARCHES * is_searched]
        return Look(self.planner.prefix, self.planner.scopes, markers)

    def settle(self, sight: Sight) -> list[str]:
        is_made = self._ending == "acknowledged"
        if self._ending in _IN_DOUBT and self._if_made != self.state:
            # The nearer of the two states is taken, and then has to match exactly.
            distances = [len(differences(one, sight.notes)) for one in (self._if_made, self.state)]
            is_made = distances[0] < distances[1]
            self._tally["whole" if is_made else "absent"] += 1
        self.state = self._if_made = self._if_made if is_made else self.state
        self._ids = sight.ids
        return self._blamed([*differences(self.state, sight.notes), *self._misread(sight)])

    def check_closed(self, file: Path) -> list[str]:
        """After the last close, nothing is excused."""
        kept = traces_of(self.state.values())
        self._tally["traces"] += len(self._ever.keys() - kept.keys())
        problems = self._left_over(file, self._ever, self.state)
        # Index terms are stored only in snapshots, and a trace may straddle two pages.
        if len(find_in_files(file, kept)) < len(kept) / 2:
            problems.append("The scan of the files misses what is stored, so it proves nothing.")
        return problems

    def _changed_markers(self) -> set[str]:
        return {note.marker for note in {*self.state.values()} ^ {*self._if_made.values()}}

    def _left_over(self, file: Path, traces: Traces, state: State) -> list[str]:
        gone = traces.keys() - traces_of(state.values()).keys()
        self._tally["scans"] += bool(gone)
        found = find_in_files(file, gone)
        return sorted(f"The erased {traces[trace]} is still in the files." for trace in found)

    def _misread(self, sight: Sight) -> Iterator[str]:
        visible = {note.marker: note for note in self.state.values() if not note.is_hidden}
        for (marker, mode), text in sight.hits.items():
            if marker in visible and text != visible[marker].text:
                yield f"{visible[marker].key} is not found in the mode {mode}."
        shown = TEXT_MARKER.findall(" ".join([sight.prompt, *sight.hits.values()]))
        for marker in sorted(self._own(shown) - visible.keys()):
            yield f"A search or a prompt shows {marker}, which is erased or superseded."
        for asked, _ in list(sight.hits)[:1]:
            for marker, note in visible.items():
                if (note.pinned or marker == asked) and marker not in sight.prompt:
                    yield f"{note.key} is missing from the prompt."

    def _own(self, markers: Collection[str]) -> set[str]:
        return {one for one in markers if one.startswith(self.planner.marker_prefix)}

    def _blamed(self, problems: list[str]) -> list[str]:
        call = self._write.call if self._write else "opening"
        return [f"After {call} ({self._ending}): {problem}" for problem in problems]

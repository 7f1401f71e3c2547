"""Follow one writer of the soak through its lives, and judge what the store shows of its notes."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from retrieval.eval.soak.model import DELETIONS, State, Write
from retrieval.eval.soak.plan import Planner
from retrieval.eval.soak.traces import TEXT_MARKER, Traces, find_in_files, traces_of
from retrieval.eval.soak.writer import Outcome, Sight

_IN_DOUBT = ("interrupted", "in doubt", "killed")
_ALWAYS_REPEATED = ("import_file", "erase")
"""Until they return, the store's memories do not tell what they have done to its record."""
_REPEATED_SHARE, _SEARCHED_SHARE, _SEARCHES = 0.7, 0.25, 2


class Ledger:
    """Its calls come in turn: `begin` a write, `end` it, and `settle` it by what `look` reads."""

    def __init__(self, planner: Planner, tally: Counter[str]) -> None:
        self.state = State()
        self._planner, self._author, self._tally = planner, planner.author, tally
        self._write, self._ending = Write("opening", {}, self.state), "acknowledged"
        self._is_settled, self._sight = True, Sight([], {}, {}, "")
        self._ever: Traces = {}
        self._changed, self._unaudited = set[str](), set[str]()

    def begin(self) -> Write:
        """A write that failed or was cut off is mostly repeated, as an agent would repeat it."""
        share = 1 if self._write.call in _ALWAYS_REPEATED else _REPEATED_SHARE
        if self._ending in ("acknowledged", "invalid") or self._author.random() >= share:
            self._write = self._planner.plan(self.state, self._sight.ids)
        before, after = {*self.state.notes.values()}, {*self._write.after.notes.values()}
        self._ever |= traces_of(after - before)
        self._changed = {note.marker for note in before ^ after}
        self._unaudited |= self._changed
        return self._write

    def end(self, outcome: Outcome, file: Path | None, *, is_disk_full: bool) -> list[str]:
        write, self._ending, self._is_settled = self._write, outcome.ending, False
        self._tally.update({outcome.ending: 1, "warned": outcome.has_warned})
        before, after, problems = self.state.notes.values(), write.after.notes.values(), []
        if outcome.ending == "acknowledged":
            self._planner.contested.sure.update(write.contested)
            changed = len({one.text for one in after} - {one.text for one in before})
            changed += len(self.state.notes.keys() - write.after.notes.keys())
            if write.is_invalid:
                problems.append("A link to an unknown id was accepted.")
            if outcome.counted not in (None, changed) and not write.contested:
                problems.append(f"It counted {outcome.counted} memories, and not {changed}.")
            if file and not outcome.has_warned:
                # A delete also clears what earlier calls, cut off or short of space, left behind.
                due = self._ever if write.call in DELETIONS else traces_of(before)
                problems += self._left_over(file, due, write.after)
        elif outcome.ending in _IN_DOUBT:
            self._planner.contested.doubtful.append({*write.contested})
        elif not (write.is_invalid if outcome.ending == "invalid" else is_disk_full):
            problems.append(f"Nothing explains the error: {outcome.error}")
        return self._blamed(problems)

    def look(self, *, is_audit: bool = False) -> tuple[str, list[str], list[str]]:
        """An audit searches for every wording that has come or gone since the last audit."""
        markers = sorted(self._unaudited if is_audit else self._changed)
        self._author.shuffle(markers)
        if is_audit:
            self._unaudited = set()
        else:
            # Writers that searched after every write would seldom be writing at the same time.
            is_searched = self._ending != "acknowledged" or self._author.random() < _SEARCHED_SHARE
            markers = markers[: _SEARCHES * is_searched]
        return self._author.prefix, self._planner.scopes, markers

    def settle(self, sight: Sight) -> list[str]:
        before, after = self.state, self._write.after
        if self._ending == "acknowledged":
            self.state = after
        elif not self._is_settled and before.notes != after.notes:
            if self._write.call == "import_file":
                # It commits in several transactions, so any of its items may have been made.
                texts, keys = {one.text for one in sight.notes}, sight.ids.keys()
                self.state = before.take(one for one in after.taken.values() if one.text in texts)
                self.state = self.state.remove(before.notes.keys() - after.notes.keys() - keys)
            elif self._ending in _IN_DOUBT:
                # The nearer of the two states is taken, and then has to match exactly.
                self.state = min(before, after, key=lambda one: len(one.differences(sight.notes)))
            made = "whole" if self.state.notes == after.notes else "partial"
            self._tally["absent" if self.state.notes == before.notes else made] += 1
        self._is_settled, self._sight = True, sight
        return self._blamed([*self.state.differences(sight.notes), *self._misread(sight)])

    def check_closed(self, file: Path) -> list[str]:
        """After the last close, nothing is excused."""
        kept = traces_of(self.state.notes.values())
        self._tally["traces"] += len(self._ever.keys() - kept.keys())
        problems = self._left_over(file, self._ever, self.state)
        # Index terms are stored only in snapshots, and a trace may straddle two pages.
        if len(find_in_files(file, kept)) < len(kept) / 2:
            problems.append("The scan of the files misses what is stored, so it proves nothing.")
        return problems

    def _left_over(self, file: Path, traces: Traces, state: State) -> list[str]:
        gone = traces.keys() - traces_of(state.notes.values()).keys()
        self._tally["scans"] += bool(gone)
        found = find_in_files(file, gone)
        return sorted(f"The erased {traces[trace]} is still in the files." for trace in found)

    def _misread(self, sight: Sight) -> Iterator[str]:
        notes = [note for note in self.state.notes.values() if not note.is_hidden]
        visible, texts = {note.marker: note for note in notes}, {note.text for note in notes}
        for (marker, mode), text in sight.hits.items():
            if marker in visible and not (text in texts and marker in text):
                yield f"{visible[marker].key} is not found in the mode {mode}."
        for marker in {*TEXT_MARKER.findall(" ".join([sight.prompt, *sight.hits.values()]))}:
            if marker.startswith(self._author.marker_prefix) and marker not in visible:
                yield f"A search or a prompt shows {marker}, which is erased or superseded."
        for asked, _ in list(sight.hits)[:1]:
            for note in notes:
                if (note.pinned or note.marker == asked) and note.marker not in sight.prompt:
                    yield f"{note.key} is missing from the prompt."

    def _blamed(self, problems: list[str]) -> list[str]:
        return [f"After {self._write.call} ({self._ending}): {problem}" for problem in problems]

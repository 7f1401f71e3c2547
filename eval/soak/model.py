"""What the soak's store must hold, as plain values and the rules by which writes change them."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

SHARED_SCOPE = "soak-shared"


class Note(NamedTuple):
    """A memory. Links name keys and not ids, because a killed call never tells its ids."""

    scope: str
    text: str
    """A key that it keeps for life, then a marker that no other wording has, then anything."""
    speaker: str | None = None
    session: str | None = None
    tags: tuple[str, ...] = ()
    pinned: bool = False
    remark: str | None = None
    """The one value in its metadata."""
    supersedes: str | None = None
    sources: frozenset[str] = frozenset()
    is_hidden: bool = False

    @property
    def key(self) -> str:
        return self.text.partition(" ")[0]

    @property
    def marker(self) -> str:
        return self.text.split(maxsplit=2)[1]


State = Mapping[str, Note]


class Write(NamedTuple):
    """A call of the Retriever, and what it does to the notes of the writer that makes it."""

    call: str
    arguments: dict[str, Any]
    effect: Callable[[State], State] = lambda state: state
    contested: tuple[Note, ...] = ()
    """What it stores that other writers store too."""
    is_invalid: bool = False

    @property
    def is_deletion(self) -> bool:
        return self.call in ("delete", "delete_where", "erase")


def put(state: State, notes: Iterable[Note]) -> State:
    """Rewording a note erases what was derived from it, and superseding one hides it for good."""
    after, reworded = dict(state), set()
    for note in notes:
        if note.key in state and state[note.key].text != note.text:
            reworded.add(note.key)
        after[note.key] = note
        if note.supersedes in after:
            after[note.supersedes] = after[note.supersedes]._replace(is_hidden=True)
    return remove(after, lambda note: bool(note.sources & reworded))


def remove(state: State, is_doomed: Callable[[Note], bool]) -> State:
    """What was derived from them goes too, and a chain of supersession closes over the gap."""
    doomed: set[str] = set()
    more = {key for key, note in state.items() if is_doomed(note)}
    while more:
        doomed |= more
        more = {key for key, note in state.items() if note.sources & more} - doomed

    def relinked(note: Note) -> Note:
        while note.supersedes is not None and note.supersedes in doomed:
            note = note._replace(supersedes=state[note.supersedes].supersedes)
        return note

    return {key: relinked(note) for key, note in state.items() if key not in doomed}


def differences(expected: State, stored: list[Note]) -> list[str]:
    """A sentence for each note that is not there exactly once and exactly as expected."""
    found = {note.key: note for note in stored}
    counts = Counter(note.key for note in stored)
    problems = [f"{key} is stored {count} times." for key, count in counts.items() if count > 1]
    for key in sorted({*expected, *found}):
        if key not in found:
            problems.append(f"{key} is lost.")
        elif key not in expected:
            problems.append(f"{key} is there, but was deleted or never written.")
        elif found[key] != expected[key]:
            pairs = zip(Note._fields, found[key], expected[key], strict=True)
            wrong = [name for name, one, other in pairs if one != other]
            problems.append(f"{key} differs in {', '.join(wrong)}.")
    return problems


class Contested:
    """Notes that all writers race to store, and that nobody changes. Each must be there once."""

    def __init__(self) -> None:
        self.sure: State = {}
        self._doubtful: list[tuple[Note, ...]] = []

    def acknowledge(self, notes: tuple[Note, ...]) -> None:
        self.sure = put(self.sure, notes)

    def doubt(self, notes: tuple[Note, ...]) -> None:
        self._doubtful.append(notes)

    def settle(self, stored: list[Note]) -> list[str]:
        """For when no write is under way. Part of a doubtful write counts as never written."""
        while self._doubtful:
            if set(notes := self._doubtful.pop()) <= set(stored):
                self.acknowledge(notes)
        return differences(self.sure, stored)

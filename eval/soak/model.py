"""What the soak's store must hold, as plain values and the rules by which writes change them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

SHARED_SCOPE, ROLES = "soak-shared", ("user", "assistant")
DELETIONS = ("delete", "delete_where", "erase")
LONG_AGO, FAR_AHEAD = datetime(2000, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)


class Note(NamedTuple):
    """A memory. Links name keys and not ids, because a killed call never tells its ids."""

    scope: str
    text: str
    """A key that it keeps for life, then a marker that changes when it is reworded, then words."""
    speaker: str | None = None
    session: str | None = None
    tags: tuple[str, ...] = ()
    pinned: bool = False
    remark: str | None = None
    """The one value in its metadata."""
    is_backdated: bool = False
    expires_at: datetime | None = None
    supersedes: str | None = None
    sources: frozenset[str] = frozenset()
    is_hidden: bool = False

    @property
    def key(self) -> str:
        return self.text.partition(" ")[0]

    @property
    def marker(self) -> str:
        return self.text.split(maxsplit=2)[1]


class State(NamedTuple):
    """One writer's part of the store. Notes are by key."""

    notes: Mapping[str, Note] = {}
    taken: Mapping[str, Note] = {}
    """The items of conversations and files, oldest first, as their sources last gave them."""
    chats: Mapping[str, tuple[list[Note], list[Note]]] = {}
    """By scope: the transcript, and the earlier versions of the turns that will come next."""
    asked: Mapping[str, str] = {}
    """The question that each observed reply answers."""

    def put(self, notes: Iterable[Note]) -> Self:
        """Rewording a note erases what was derived from it. Superseding one hides it for good."""
        after, reworded = dict(self.notes), set()
        for note in notes:
            if (old := after.get(note.key, note)).marker != note.marker:
                reworded.add(note.key)
            after[note.key] = note._replace(is_hidden=old.is_hidden)
            if note.supersedes in after:
                after[note.supersedes] = after[note.supersedes]._replace(is_hidden=True)
        stale = [key for key, note in after.items() if note.sources & reworded]
        return self._replace(notes=after).remove(stale)

    def take(self, items: Iterable[Note]) -> Self:
        """An item is taken once. What the user does to its memory holds until the item changes."""
        known = {one.text for one in self.taken.values()}
        changed = {one.key: one for one in items if one.text not in known}
        return self._replace(taken={**self.taken, **changed}).put(
            self.notes.get(key, one)._replace(text=one.text, speaker=one.speaker, remark=one.remark)
            for key, one in changed.items()
        )

    def remove(self, keys: Iterable[str], *, keep_derived: bool = False) -> Self:
        """What was derived from them goes too, and a chain of supersession closes over the gap."""
        doomed = self.notes.keys() & keys
        more = set() if keep_derived else doomed
        while more := {key for key, note in self.notes.items() if note.sources & more} - doomed:
            doomed |= more
        after = {key: note for key, note in self.notes.items() if key not in doomed}
        for key, note in after.items():
            while note.supersedes in doomed:
                note = note._replace(supersedes=self.notes[note.supersedes].supersedes)
            after[key] = note._replace(sources=note.sources - doomed)
        return self._replace(notes=after)

    def erase(self, scope: str) -> Self:
        """Its record goes too, so its files are taken afresh."""
        notes, taken = ({k: n for k, n in one.items() if n.scope != scope} for one in self[:2])
        return self._replace(notes=notes, taken=taken, chats={**self.chats, scope: ([], [])})

    def exchanges(self, keys: Collection[str]) -> set[str]:
        """These, the turns that they rest on, their exchanges, and those of earlier versions."""
        found = set(keys).union(*(self.notes[key].sources for key in keys))
        wanted, order = found & self.notes.keys(), [*self.taken]
        while wanted:
            if session := self.notes[key := wanted.pop()].session:
                turns = [one for one in self.taken.values() if one.session == session]
                turns.sort(key=lambda one: order.index(self.asked.get(one.key, one.key)))
                roles = "".join(str(one.speaker)[0] for one in turns)
                groups = (turns[slice(*one.span())] for one in re.finditer("u{1,3}a+|.", roles))
                own = next(group for group in groups if self.taken[key] in group)
                found |= (together := self.notes.keys() & (one.key for one in own))
                earlier = {self.notes[one].supersedes for one in together}
                wanted |= {one.key for one in turns if one.key in earlier} - found
        return found

    def differences(self, stored: Sequence[Note]) -> list[str]:
        """A sentence for each note that is not there exactly once and exactly as expected."""
        found, counts = {one.key: one for one in stored}, Counter(one.key for one in stored)
        problems = [f"{key} is stored {count} times." for key, count in counts.items() if count > 1]
        for key in sorted({*self.notes, *found}):
            if key not in found:
                problems.append(f"{key} is lost.")
            elif key not in self.notes:
                problems.append(f"{key} is there, but was deleted or never written.")
            elif found[key] != self.notes[key]:
                pairs = zip(Note._fields, found[key], self.notes[key], strict=True)
                wrong = [name for name, one, other in pairs if one != other]
                problems.append(f"{key} differs in {', '.join(wrong)}.")
        return problems


class Write(NamedTuple):
    """A call, and the state that it leads to, however often it is made."""

    call: str
    arguments: dict[str, Any]
    after: State
    contested: tuple[Note, ...] = ()
    """What it stores that other writers store too."""
    is_invalid: bool = False


class Contested:
    """Notes that all writers race to store, and that nobody changes. Each must be there once."""

    prefix = "all"

    def __init__(self) -> None:
        self.sure: set[Note] = set()
        self.doubtful: list[set[Note]] = []

    def note(self, name: str, speaker: str | None = None) -> Note:
        text = f"{self.prefix}{name} c{name} is said by every writer"
        return Note(SHARED_SCOPE, text, speaker, speaker and "everyone")

    def settle(self, stored: list[Note]) -> list[str]:
        """For when no write is under way. Part of a doubtful write counts as never written."""
        self.sure.update(*(notes for notes in self.doubtful if notes <= set(stored)))
        self.doubtful.clear()
        return State().put(self.sure).differences(stored)

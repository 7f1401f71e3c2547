"""Choose the next write of one of the soak's writers, and say what it must do."""

import random
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

from retrieval.eval.soak.model import SHARED_SCOPE, Contested, Note, State, Write, put, remove

CONTESTED_PREFIX = "all"
_ROLES = ("user", "assistant")
_TOPICS = ("home", "work", "food", "health")


def _contested(kind: str, number: int) -> Note:
    text = f"{CONTESTED_PREFIX}{kind}{number} c{kind}{number} is said by every writer"
    if kind == "fact":
        return Note(SHARED_SCOPE, text)
    return Note(SHARED_SCOPE, text, _ROLES[number % 2], "everyone")


def _messages(turns: list[Note]) -> list[dict[str, Any]]:
    return [{"role": turn.speaker, "content": turn.text} for turn in turns]


class Planner:
    """A writer changes only its own notes, even in the shared scope, so their state is known."""

    def __init__(self, number: int, seed: int, contested: Contested) -> None:
        self.prefix, self.scopes = f"w{number}n", (f"soak-{number}", SHARED_SCOPE)
        self.marker_prefix = f"t{number}"
        self._chance, self._contested = random.Random(f"{seed} {number}"), contested
        self._numbers = count(number * 1_000_000)
        self._transcripts: dict[str, list[Note]] = {scope: [] for scope in self.scopes}
        self._scope = SHARED_SCOPE
        self._held: State = {}
        self._ids: Mapping[str, str] = {}

    def plan(self, state: State, ids: Mapping[str, str]) -> Write:
        self._scope, self._ids = self._chance.choice(self.scopes), ids
        self._held = {key: note for key, note in state.items() if note.scope == self._scope}
        weights: dict[Callable[[], Write | None], float] = {
            self._observe: 20,
            self._observe_together: 8,
            self._remember: 10,
            self._remember_again: 4,
            self._remember_together: 6,
            self._add_many: 6,
            self._add_invalid: 2,
            self._supersede: 5,
            self._reword: 8,
            self._tag_and_pin: 6,
            self._record_access: 3,
            self._delete: 12,
            self._delete_where: 6,
            self._erase: 3,
        }
        while True:
            [choice] = self._chance.choices(list(weights), list(weights.values()))
            if write := choice():
                return write._replace(arguments=write.arguments | {"scope": self._scope})

    def _observe(self) -> Write:
        """The window may hold turns that were deleted or corrected, which must not come back."""
        chance, transcript = self._chance, self._transcripts[self._scope]
        # Once a session's last turn is deleted, the manual allows it to be stored again.
        if any(turn.key not in self._held for turn in transcript[-2:]):
            transcript.clear()
        session = transcript[0].session if transcript else self._field()
        places = range(len(transcript), len(transcript) + chance.randint(1, 4))
        turns = [Note(self._scope, self._text(), _ROLES[at % 2], session) for at in places]
        window = transcript[-chance.choice([2, 5, 50]) :] + turns
        transcript += turns
        facts = [self._fact() for _ in range(chance.choice([0, 0, 1, 2]))]
        derived = [fact._replace(sources=frozenset(one.key for one in turns)) for fact in facts]
        return Write(
            "observe",
            {"messages": _messages(window), "session": session, "facts": self._items(facts)},
            lambda state: put(state, turns + derived),
        )

    def _observe_together(self) -> Write | None:
        known = sum(note.session is not None for note in self._contested.sure.values())
        places = range(
            max(known - self._chance.randint(2, 6), 0), known + self._chance.randint(1, 3)
        )
        turns = [_contested("turn", at) for at in places]
        arguments = {"messages": _messages(turns), "session": turns[0].session}
        write = Write("observe", arguments, contested=tuple(turns))
        return write if self._scope == SHARED_SCOPE else None

    def _remember_together(self) -> Write | None:
        known = sum(note.session is None for note in self._contested.sure.values())
        note = _contested("fact", known)
        write = Write("remember", {"text": note.text}, contested=(note,))
        return write if self._scope == SHARED_SCOPE else None

    def _remember(self) -> Write:
        note = self._fact()
        if self._chance.random() < 0.4 and (older := self._some(1, visible=True)):
            note = note._replace(supersedes=older[0].key)
        return Write("remember", self._items([note])[0], lambda state: put(state, [note]))

    def _remember_again(self) -> Write | None:
        for old in self._some(1, visible=True):
            tag = self._field()
            arguments = {"text": f" {old.text.upper()}", "speaker": old.speaker, "tags": [tag]}
            return self._putting("remember", arguments, [old._replace(tags=(*old.tags, tag))])
        return None

    def _add_many(self) -> Write:
        notes = [self._fact() for _ in range(self._chance.choice([1, 5, 25]))]
        items = [
            item | {"id": note.key} for note, item in zip(notes, self._items(notes), strict=True)
        ]
        for old in self._some(self._chance.choice([0, 1])):
            new = self._fact()._replace(
                text=self._text(old.key),
                session=old.session,
                supersedes=old.supersedes,
                is_hidden=old.is_hidden,
            )
            notes.append(new)
            items.append(self._items([new])[0] | {"id": self._ids[old.key]})
        return self._putting("add_many", {"items": items}, notes)

    def _add_invalid(self) -> Write:
        """The store finds the unknown link only after it has written the rows."""
        notes = [self._fact() for _ in range(5)]
        items = self._items(notes)
        items[-1]["supersedes"] = "no such id"
        return self._putting("add_many", {"items": items}, notes)._replace(is_invalid=True)

    def _supersede(self) -> Write | None:
        pair = self._some(2, visible=True)
        if len(pair) < 2 or pair[0].supersedes:
            return None
        newer, older = pair
        return self._update(newer._replace(supersedes=older.key), supersedes=self._ids[older.key])

    def _reword(self) -> Write | None:
        for old in self._some(1):
            new = old._replace(text=self._text(old.key), remark=self._field())
            return self._update(new, text=new.text, metadata={"remark": new.remark})
        return None

    def _tag_and_pin(self) -> Write | None:
        for old in self._some(1):
            new = old._replace(tags=self._tags(), pinned=self._chance.random() < 0.4)
            return self._update(new, tags=new.tags, pinned=new.pinned)
        return None

    def _record_access(self) -> Write:
        return Write("record_access", {"ids": [self._ids[note.key] for note in self._some(20)]})

    def _delete(self) -> Write:
        # The share keeps the shared scope, which is never erased, from growing without end.
        keys = [note.key for note in self._some(self._chance.choice([1, 3, len(self._held) // 4]))]
        arguments = {"ids": [self._ids[key] for key in keys]}
        return self._removing("delete", arguments, lambda note: note.key in keys)

    def _delete_where(self) -> Write:
        if sessions := [note.session for note in self._some(1) if note.session]:
            where: dict[str, Any] = {"session": sessions[0]}
            return self._removing("delete_where", {"where": where}, lambda n: n.session in sessions)
        topic = self._topic()
        where = {"tags": {"$contains": topic}}
        return self._removing("delete_where", {"where": where}, lambda note: topic in note.tags)

    def _erase(self) -> Write | None:
        return None if self._scope == SHARED_SCOPE else self._removing("erase", {}, lambda _: True)

    def _update(self, new: Note, **fields: Any) -> Write:
        return self._putting("update", {"id": self._ids[new.key], **fields}, [new])

    def _putting(self, call: str, arguments: dict[str, Any], notes: list[Note]) -> Write:
        return Write(call, arguments, lambda state: put(state, notes))

    def _removing(
        self, call: str, arguments: dict[str, Any], is_doomed: Callable[[Note], bool]
    ) -> Write:
        scope = self._scope
        return Write(
            call,
            arguments,
            lambda state: remove(state, lambda n: n.scope == scope and is_doomed(n)),
        )

    def _some(self, most: int, *, visible: bool = False) -> list[Note]:
        notes = [note for note in self._held.values() if not (visible and note.is_hidden)]
        return self._chance.sample(notes, min(most, len(notes)))

    def _fact(self) -> Note:
        chance = self._chance
        return Note(
            self._scope,
            self._text(),
            speaker=chance.choice([None, self._field()]),
            tags=chance.choice([(), self._tags()]),
            pinned=chance.random() < 0.03,
            remark=chance.choice([None, self._field() + "." * chance.choice([0, 30, 300])]),
        )

    def _items(self, notes: list[Note]) -> list[dict[str, Any]]:
        return [
            {
                "text": note.text,
                "speaker": note.speaker,
                "session": note.session,
                "tags": note.tags,
                "pinned": note.pinned,
                "metadata": {"remark": note.remark} if note.remark else {},
                "supersedes": note.supersedes and self._ids[note.supersedes],
            }
            for note in notes
        ]

    def _text(self, key: str | None = None) -> str:
        """A few are longer than a passage and a page. The marker recurs, so each part has it."""
        chance, number = self._chance, next(self._numbers)
        length = 700 if chance.random() < 0.02 else chance.randint(4, 30)
        words = (
            f"wörd{chance.randrange(500)}" if at % 7 else f"t{number:07}" for at in range(length)
        )
        return " ".join([key or f"{self.prefix}{number}", *words])

    def _field(self) -> str:
        return f"f{next(self._numbers):07}"

    def _topic(self) -> str:
        return self.prefix + self._chance.choice(_TOPICS)

    def _tags(self) -> tuple[str, ...]:
        return self._field(), self._topic()

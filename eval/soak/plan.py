"""Choose the next write of one of the soak's writers, and say what it must do."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from retrieval.eval.soak.author import SOURCES, Author, Source
from retrieval.eval.soak.model import LONG_AGO, ROLES, SHARED_SCOPE, Contested, Note, State, Write

_MOST_SOURCES = 8


class Planner:
    """A writer changes only its own notes, even in the shared scope, so their state is known."""

    def __init__(self, number: int, seed: int, contested: Contested, folder: Path) -> None:
        self.author, self.contested = Author(number, seed), contested
        self.scopes = [f"soak-{number}", SHARED_SCOPE]
        self._sources = {
            scope: [Source(folder / str(number) / scope / n, scope, self.author) for n in SOURCES]
            for scope in self.scopes
        }

    def plan(self, state: State, ids: Mapping[str, str]) -> Write:
        self._scope, self._state, self._ids = self.author.choice(self.scopes), state, ids
        self._held = [note for note in state.notes.values() if note.scope == self._scope]
        self._chat = state.chats.get(self._scope, ([], []))
        is_shared = self._scope == SHARED_SCOPE
        weights: dict[Callable[[], Write | None], float] = {
            self._observe: 30,
            self._import: 16,
            self._race: 14 if is_shared else 0,
            self._remember: 8,
            self._remember_again: 6,
            self._add_many: 6,
            self._update: 18,
            lambda: Write("record_access", {"ids": [ids[n.key] for n in self._some(20)]}, state): 2,
            self._delete: 20,
            lambda: Write("erase", {}, state.erase(self._scope)): 0 if is_shared else 2,
        }
        while True:
            if write := self.author.choices([*weights], [*weights.values()])[0]():
                return write._replace(arguments=write.arguments | {"scope": self._scope})

    def _observe(self) -> Write:
        """The transcript may hold turns that were deleted or corrected, which must stay so."""
        author, state = self.author, self._state
        said, outdated = self._chat if author.random() < 0.9 else ([], [])
        session, length, new = said[0].session if said else author.field(), 0, []
        change = author.choice(["rewrite", "rewrite", "stream", None, None, None])
        if not change or len(said) < 4 or len(said) % 2:
            length = author.choice([0, 1, 2, 2, 3, 4, 10]) if said else 4
        elif change == "rewrite":
            # A reply is regenerated, or a question is edited and its reply goes with it.
            cut = author.choice([len(said) - 1, len(said) - 2, author.randrange(2, len(said))])
            said, outdated, length = said[:cut], said[cut:][: 2 - cut % 2], author.randint(1, 3)
        elif state.notes.get(said[-1].key, said[-1]).text == said[-1].text:
            grown = f"{said[-1].text} {author.word()}"
            said, new = said[:-1], [Note(self._scope, grown, ROLES[1], session)]
        for at in range(length):
            new.append(Note(self._scope, author.text(), ROLES[(len(said) + at) % 2], session))
            if old := state.notes.get(outdated[at].key) if at < len(outdated) else None:
                new[at] = new[at]._replace(supersedes=old.key, tags=old.tags, pinned=old.pinned)
        # It is offered whole, as a window, or with its middle trimmed.
        start = max(len(said) - author.choice([2, 5, len(said)]), 0)
        window = said[: min(author.choice([0, 0, 1, 2]), start)] + said[start:] + new
        facts = self._facts(new or [one for one in window if one.key in state.notes])
        items = [self._item(one) for one in facts] + self._told_again(said, is_news=bool(new))
        chats = {**state.chats, self._scope: (said + new, outdated[length:])}
        asked = {b.key: a.key for a, b in pairwise(said + new) if b.speaker == ROLES[1]}
        after = state.take(new + facts)._replace(chats=chats, asked={**state.asked, **asked})
        return Write("observe", _observation(window, facts=items), after)

    def _facts(self, turns: list[Note]) -> list[Note]:
        """One rests on all of a few turns. Of many, on those that it quotes, or else the last."""
        facts = []
        for _ in range(self.author.choice([0, 0, 1, 2]) if turns else 0):
            quoted = self.author.sample(turns, self.author.randint(0, 1))
            words = [self._state.notes.get(one.key, one).text.split()[2] for one in quoted]
            sources = quoted if quoted and len(turns) > _MOST_SOURCES else turns[-_MOST_SOURCES:]
            fact = self.author.fact(self._scope)._replace(is_backdated=False, expires_at=None)
            text = " ".join([fact.text, *words])
            facts.append(fact._replace(text=text, sources=frozenset(one.key for one in sources)))
        return facts

    def _told_again(self, said: list[Note], *, is_news: bool) -> list[dict[str, Any]]:
        """The session's facts change nothing, unless new turns tell a superseded one again."""
        keys, notes = {one.key for one in said}, self._state.notes
        return [
            {"text": one.text, "speaker": one.speaker}
            for one in self._state.taken.values()
            if one.sources & keys and not (is_news and notes.get(one.key, one).is_hidden)
            if self.author.random() < 0.3
        ]

    def _import(self) -> Write:
        source = self.author.choice(self._sources[self._scope])
        emptied, sync = source.edit(self._state), self.author.random() < 0.5
        after = self._state.take(source.items.values()).remove(emptied + source.gone_keys * sync)
        return Write("import_file", {"path": source.path, "sync": sync}, after)

    def _race(self) -> Write:
        known = sum(one.session is not None for one in self.contested.sure)
        if self.author.random() < 0.4:
            fact = self.contested.note(f"fact{len(self.contested.sure) - known}")
            return Write("remember", {"text": fact.text}, self._state, (fact,))
        start, end = max(known - self.author.randint(2, 6), 0), known + self.author.randint(1, 3)
        turns = [self.contested.note(f"turn{at}", ROLES[at % 2]) for at in range(start, end)]
        return Write("observe", _observation(turns), self._state, tuple(turns))

    def _remember(self) -> Write:
        item = self._item(note := self.author.fact(self._scope))
        for older in self._some(self.author.randint(0, 1), visible=True):
            item["supersedes"], note = self._ids[older.key], note._replace(supersedes=older.key)
            if self.author.random() < 0.5:
                item["pinned"], note = None, note._replace(pinned=older.pinned)
        return Write("remember", item, self._state.put([note]))

    def _remember_again(self) -> Write | None:
        """Case makes no difference in an ordinary word, but does in a key, which has digits."""
        # It is dated anew only if the scope has something later, as it surely has with a turn.
        has_later = any(one.session and not one.is_backdated for one in self._held)
        for old in self._some(int(has_later), visible=True):
            twin = Note(old.scope, old.text.replace(old.key, old.key.upper()), old.speaker)
            if self.author.random() < 0.2 and twin.key not in self._state.notes:
                return Write("remember", self._item(twin), self._state.put([twin]))
            text = "  ".join(one.upper() if one.isalpha() else one for one in old.text.split())
            item = {"text": text, "speaker": old.speaker, "tags": [tag := self.author.field()]}
            new = old._replace(tags=(*old.tags, tag), is_backdated=False)
            new = new._replace(expires_at=None, sources=frozenset())
            return Write("remember", item, self._state.put([new]))
        return None

    def _add_many(self) -> Write:
        notes = [self.author.fact(self._scope) for _ in range(self.author.choice([1, 5, 25]))]
        items = [self._item(note) | {"id": note.key} for note in notes]
        # The store finds the unknown link only after it has written the rows.
        if is_invalid := self.author.random() < 0.25:
            items[-1]["supersedes"] = "no such id"
        for old in self._some(self.author.randint(0, 1)):
            new = self.author.fact(self._scope)._replace(supersedes=old.supersedes)
            if old.session:
                new = new._replace(speaker=old.speaker, session=old.session)
            notes.append(new._replace(text=self.author.text(old.key)))
            link = {"id": self._ids[old.key], "supersedes": self._ids.get(old.supersedes or "")}
            items.append(self._item(notes[-1]) | link)
        return Write("add_many", {"items": items}, self._state.put(notes), is_invalid=is_invalid)

    def _update(self) -> Write | None:
        if len(pair := self._some(2)) < 2:
            return None
        (note, older), author, draw = pair, self.author, self.author.random()
        fields: dict[str, Any] = {"tags": author.tags(), "pinned": author.random() < 0.5}
        new = note._replace(**fields)
        if draw < 0.4:
            new = note._replace(text=author.text(note.key), remark=author.field())
            fields = {"text": new.text, "metadata": {"remark": new.remark}}
        elif draw < 0.65 and not (note.supersedes or note.is_hidden or older.is_hidden):
            new = note._replace(supersedes=older.key, pinned=note.pinned or older.pinned)
            fields = {"supersedes": self._ids[older.key]}
        return Write("update", {"id": self._ids[note.key], **fields}, self._state.put([new]))

    def _delete(self) -> Write:
        """The last turns, a few notes, a session, a topic, or a quarter to bound the scope."""
        author, state, where = self.author, self._state, dict[str, Any]()
        notes = self._some(author.choice([1, 3, len(self._held) // 4]))
        if (draw := author.random()) < 0.3:
            notes = [n for n in self._chat[0][-author.randint(1, 2) :] if n.key in state.notes]
        elif draw < 0.6 and notes and (session := notes[0].session):
            where, notes = {"session": session}, [n for n in self._held if n.session == session]
        elif draw < 0.5:
            where = {"tags": {"$contains": (topic := author.tags()[1])}}
            notes = [one for one in self._held if topic in one.tags]
        options = {name: author.random() < 0.3 for name in ("exchange", "keep_derived")}
        keys = {one.key for one in notes}
        keys = state.exchanges(keys) if options["exchange"] else keys
        after = state.remove(keys, keep_derived=options["keep_derived"])
        chosen = {"where": where} if where else {"ids": [self._ids[n.key] for n in notes]}
        return Write("delete_where" if where else "delete", chosen | options, after)

    def _some(self, most: int, *, visible: bool = False) -> list[Note]:
        notes = [note for note in self._held if not (visible and note.is_hidden)]
        return self.author.sample(notes, min(most, len(notes)))

    def _item(self, note: Note) -> dict[str, Any]:
        names = ("text", "speaker", "session", "tags", "pinned", "expires_at")
        item = {name: getattr(note, name) for name in names}
        item["metadata"] = {"remark": note.remark} if note.remark else {}
        return item | ({"timestamp": LONG_AGO} if note.is_backdated else {})


def _observation(turns: list[Note], **more: Any) -> dict[str, Any]:
    messages = [{"role": turn.speaker, "content": turn.text} for turn in turns]
    return {"messages": messages, "session": turns[0].session, **more}

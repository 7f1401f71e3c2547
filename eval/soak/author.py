"""Make up one writer's notes, and the files that it imports."""

import json
import random
from itertools import count
from pathlib import Path

from retrieval.eval.soak.model import FAR_AHEAD, ROLES, Note, State

SOURCES = ("a/notes", "b/notes", "ids.jsonl", "plain.jsonl", "chat.jsonl")
_FEWEST_ITEMS, _MOST_ITEMS, _FIRST_TURN = 6, 12, 1_600_000_000


class Author(random.Random):
    """Every marker that it gives out is new, and no other writer's."""

    def __init__(self, number: int, seed: int) -> None:
        super().__init__(f"{seed} {number}")
        self.prefix, self._numbers = f"w{number}n", count(number * 1_000_000)
        self.marker_prefix = f"t{number}"

    def text(self, key: str | None = None) -> str:
        """A few are longer than a passage and a page. The marker recurs, so each part has it."""
        number, length = next(self._numbers), 700 if self.random() < 0.02 else self.randint(4, 30)
        words = (self.word() if at % 7 else f"t{number:07}" for at in range(length))
        return " ".join([key or f"{self.prefix}{number}", *words])

    def edited(self, note: Note) -> Note:
        text = note.text.replace(note.marker, f"t{next(self._numbers):07}")
        return note._replace(text=f"{text} {self.word()}", remark=self.field())

    def word(self) -> str:
        return "".join(self.choices("bcdfghjklmnpqrtvwxzö", k=self.randint(8, 12)))

    def field(self) -> str:
        return f"f{next(self._numbers):07}"

    def tags(self) -> tuple[str, ...]:
        return self.field(), self.prefix + self.choice(["home", "work", "food", "health"])

    def fact(self, scope: str) -> Note:
        return Note(
            scope,
            self.text(),
            speaker=self.choice([None, self.field()]),
            tags=self.choice([(), self.tags()]),
            pinned=self.random() < 0.05,
            remark=self.choice([None, self.field() + "." * self.choice([0, 30, 300])]),
            is_backdated=self.random() < 0.3,
            expires_at=self.choice([None, None, FAR_AHEAD]),
        )


class Source:
    """A folder of notes, a table or a chat. The notes of all folders have the same file names."""

    def __init__(self, path: Path, scope: str, author: Author) -> None:
        self.path, self._scope, self._author = path, scope, author
        self.items: dict[int, Note] = {}
        self.gone_keys: list[str] = []
        self._session = author.field() if path.stem == "chat" else None
        self._has_ids = path.stem in ("notes", "ids")

    def edit(self, state: State) -> list[str]:
        """Take an item out or else reword some, and add others. Returns the emptied notes' keys."""
        author, items, emptied = self._author, self.items, list[str]()
        if len(items) > _FEWEST_ITEMS and author.random() < 0.4:
            key = items.pop(place := author.choice([*items][:-1])).key
            if self.path.is_dir() and author.random() < 0.3:
                (self.path / f"{place}.md").write_text("")
                emptied.append(key)
            elif self.path.is_dir():
                (self.path / f"{place}.md").unlink()
                self.gone_keys.append(key)
        elif items:
            # An item without an id is known by its words, so only while its memory has them.
            texts = {one.text for one in state.notes.values()}
            for place in author.sample([*items], author.randint(0, 2)):
                if self._has_ids or items[place].text in texts:
                    items[place] = author.edited(items[place])
        most = min(len(items) + author.randint(0, 2), _MOST_ITEMS)
        while len(items) < max(most, _FEWEST_ITEMS):
            place = max(items, default=-1) + 1
            speaker = ROLES[place % 2] if self._session else author.field()
            note = Note(self._scope, author.text(), speaker, self._session)
            items[place] = note._replace(remark=author.field())
        self._save()
        return emptied

    def _save(self) -> None:
        (self.path.parent if self.path.suffix else self.path).mkdir(parents=True, exist_ok=True)
        rows = []
        for place, one in self.items.items():
            row = {"role": one.speaker, "remark": one.remark}
            if self.path.is_dir():
                # Any other property would become a part of the note's text.
                properties = {"role": one.speaker, "metadata": {"remark": one.remark}}
                note = f"---\n{json.dumps(properties)}\n---\n{one.text}"
                (self.path / f"{place}.md").write_text(note, "utf-8")
            turn = {"content": one.text, "session": one.session, "timestamp": _FIRST_TURN + place}
            said = turn if one.session else {"text": one.text, "id": one.key * self._has_ids}
            rows.append(json.dumps({**row, **said}))
        if self.path.suffix:
            self.path.write_text("\n".join(rows))

"""Random histories of a chat and of some files, against a model of what must be there and gone."""

import csv
import json
import random
from dataclasses import dataclass, field
from itertools import count

import pytest

from retrieval import Retriever
from retrieval.formats import export_file, import_file

SEEDS = {"file": range(30), "database": range(30, 36)}
FILLERS = "the and we said about garden train ticket invoice sister blue later maybe plan".split()
STOCK = {"user": ["yes", "go on", "ok thanks"], "assistant": ["Noted.", "Done."]}


@dataclass
class Thing:
    """An item of a source, and what the user has made of its memory."""

    text: str
    role: str = ""
    key: str = ""
    id: str | None = None
    taken: str | None = None
    shown: str | None = None
    """The text of its memory, or None if there must be none."""
    is_pinned: bool = False
    tags: tuple = ()


@dataclass
class World:
    store: Retriever
    folder: object
    chance: random.Random
    numbers: count = field(default_factory=count)
    things: list = field(default_factory=list)
    hidden: list = field(default_factory=list)

    def words(self):
        filler = self.chance.choices(FILLERS, k=self.chance.randint(4, 40))
        return " ".join([f"w{next(self.numbers)}x", *filler])

    def meddle(self):
        """The user deletes, corrects, pins or tags something."""
        held = [one for one in self.things if one.shown]
        for thing in self.chance.sample(held[-8:], min(len(held), self.chance.choice([1, 1, 3]))):
            match self.chance.choice(["delete", "delete", "correct", "pin", "tag"]):
                case "delete":
                    assert self.store.delete(thing.id) == 1
                    thing.shown, thing.is_pinned, thing.tags = None, False, ()
                case "correct":
                    thing.shown = self.store.update(thing.id, text=self.words()).text
                case "pin":
                    thing.is_pinned = self.store.update(thing.id, pinned=True).pinned
                case "tag":
                    thing.tags = self.store.update(thing.id, tags=["mine"]).tags

    def move(self):
        """The store is exported, and carries on as the import of that."""
        if self.store.count():
            export_file(self.store, self.folder / "export.jsonl")
            self.store.erase(self.store.scope)
            import_file(self.store, self.folder / "export.jsonl")
            (self.folder / "export.jsonl").unlink()

    def check(self):
        stored = self.store.memories()
        visible = self.store.visible([one.id for one in stored])
        expected = [(one.shown, one.is_pinned, one.tags) for one in self.things if one.shown]
        assert sorted((one.text, one.pinned, one.tags) for one in visible) == sorted(expected)
        assert sorted(one.text for one in stored if one not in visible) == sorted(self.hidden)


class Conversation(World):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.turns, self.has_ids = [], self.chance.random() < 0.25

    def step(self):
        steps = [self.go_on] * 4 + [self.stream, self.regenerate, self.edit, self.repeat]
        self.chance.choice([*steps, self.meddle, self.meddle, self.move])()

    def turn(self, text=None):
        role = ("user", "assistant")[len(self.turns) % 2]
        # Stock phrases recur, but never twice running, where nothing could tell them from a retry.
        is_stock = self.turns[-1:] and self.turns[-1].text.startswith("w")
        if text is None:
            is_stock = is_stock and self.chance.random() < 0.3
            text = self.chance.choice(STOCK[role]) if is_stock else self.words()
        self.turns.append(thing := Thing(text, role, f"m{next(self.numbers)}"))
        self.things.append(thing)
        return thing

    def offer(self, changed, *, may_be_alone=False):
        """The last `changed` turns are new. Any window reaches back past them."""
        turns, back = self.turns, changed + self.chance.randint(3, 6)
        ways = [turns, turns[-back:], turns[:2] + turns[2:][-back:]]
        offered = self.chance.choice(ways + [turns[-changed:]] * may_be_alone)
        messages = [
            {"role": one.role, "content": one.text} | ({"id": one.key} if self.has_ids else {})
            for one in offered
        ]
        new = [one for one in offered if one.taken != one.text]
        names = self.store.observe(messages, session="chat")
        assert [self.store.get(name).text for name in names] == [one.text for one in new]
        for thing, name in zip(new, names, strict=True):
            thing.id, thing.taken, thing.shown = name, thing.text, thing.text

    def go_on(self):
        self.turn(), self.turn()
        self.offer(2, may_be_alone=True)

    def stream(self):
        self.turn()
        reply = self.turn(self.words())
        self.offer(2)
        for _ in range(self.chance.randint(1, 3)):
            reply.text += " " + self.words()
            self.offer(1, may_be_alone=True)

    def regenerate(self):
        self.fork(1)

    def edit(self):
        self.fork(self.chance.choice([2, 2, 4]))

    def fork(self, back):
        if len(self.turns) < back + 2:
            return
        left, self.turns = self.turns[-back:], self.turns[:-back]
        for old in left[:2]:
            new = self.turn(self.words())
            if old.shown:
                self.hidden.append(old.shown)
                new.is_pinned, new.tags, old.shown = old.is_pinned, old.tags, None
        self.offer(len(left[:2]))

    def repeat(self):
        self.offer(0)


class Files(World):
    """Two folders of notes with the same names, a table with ids, one without, and a chat."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.files = {name: [] for name in ("work", "home", "table", "list", "chat")}
        self.gone = {"work": [], "home": []}

    def step(self):
        name = self.chance.choice(list(self.files))
        for _ in range(self.chance.randint(0, 3)):
            self.chance.choice([self.append, self.append, self.change, self.remove])(name)
        self.load(name, sync=self.chance.random() < 0.5, again=self.chance.random() < 0.1)
        self.check()
        self.chance.choice([self.meddle, self.meddle, self.move, self.check])()

    def append(self, name):
        own = self.files[name]
        keys = {one.key for one in own + self.gone.get(name, [])}
        thing = Thing(self.words(), key=next(str(n) for n in count(1) if str(n) not in keys))
        own.insert(self.chance.randint(0, len(own)) if name == "list" else len(own), thing)
        self.things.append(thing)

    def change(self, name):
        if name in ("work", "home", "table") and self.files[name]:
            self.chance.choice(self.files[name]).text = self.words()
        elif name == "list":
            self.chance.shuffle(self.files[name])

    def remove(self, name):
        if name in self.gone and self.files[name]:
            self.gone[name].append(self.files[name].pop())

    def write(self, name):
        own = self.files[name]
        if name in self.gone:
            (path := self.folder / name / "notes").mkdir(parents=True, exist_ok=True)
            for old in path.iterdir():
                old.unlink()
            for note in own:
                (path / f"{note.key}.md").write_text(note.text)
        elif name == "chat":
            roles = ("user", "assistant")
            lines = ({"role": roles[at % 2], "content": one.text} for at, one in enumerate(own))
            (path := self.folder / "chat.jsonl").write_text("\n".join(map(json.dumps, lines)))
        else:
            rows = [("id", "text"), *((one.key, one.text) for one in own)]
            with (path := self.folder / f"{name}.csv").open("w", newline="") as file:
                csv.writer(file).writerows(row[name == "list" :] for row in rows)
        return path

    def load(self, name, sync, again):
        summary = import_file(self.store, self.write(name), sync=sync, again=again)
        changed = [one for one in self.files[name] if one.taken != one.text]
        assert again or summary.added + summary.replaced == len(changed)
        for thing in self.files[name] if again else changed:
            thing.taken = thing.shown = thing.text
            [thing.id] = [one.id for one in self.store.memories({"text": thing.text})]
            if again:
                thing.is_pinned, thing.tags = False, ()
        gone = [one for one in self.gone.get(name, []) if one.shown]
        assert (summary.removed, summary.gone) == ((len(gone), 0) if sync else (0, len(gone)))
        for thing in gone if sync else ():
            thing.shown = None


@pytest.mark.parametrize("kind", [Conversation, Files])
@pytest.mark.parametrize("place", SEEDS)
def test_what_must_be_there_is_there_and_what_must_be_gone_is_gone(request, tmp_path, place, kind):
    location = request.getfixturevalue(place)
    for seed in SEEDS[place]:
        (folder := tmp_path / str(seed)).mkdir()
        with Retriever(store=location, scope=f"seed {seed}", embedder=False) as store:
            world = kind(store, folder, random.Random(seed))
            for _ in range(25):
                world.step()
                world.check()
            store.erase(store.scope)

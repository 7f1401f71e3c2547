"""A generated, model-labelled set for what the public ones lack. A regression check only.

Each question has a scope of eight memories. The wrong ones differ from the right one in the way
that the question's category names. The "fit" and "test" parts share no template and no subject.
"""

import json
import random
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from retrieval.eval.datasets.model import Dataset, Question

QUESTIONS = 500
CANDIDATES = 8
_TEMPLATES = Path(__file__).with_name("generated.json")
_TYPES = ("semantic", "procedural", "episodic")

_Item = dict[str, Any]
_Case = tuple[str, list[_Item]]
"""A question and its candidates, the right one first."""


def generate(part: str) -> Dataset:
    maker = _Maker(json.loads(_TEMPLATES.read_text("utf-8"))[part], random.Random(part))
    kinds: dict[str, Callable[[], _Case]] = {
        "time": maker.time,
        "type": maker.type,
        "importance": maker.importance,
        "topic": maker.topic,
        "outdated": maker.outdated,
        "order": maker.order,
        "assistant": maker.assistant,
    }
    memories, questions = [], []
    for number in range(QUESTIONS):
        category, scope = list(kinds)[number % len(kinds)], f"{part}-{number}"
        maker.now = datetime(2025, 1, 1, 15) + timedelta(days=maker.random.randrange(365))
        text, items = kinds[category]()
        items += maker.unrelated(CANDIDATES - len(items))
        right = items[0]
        maker.random.shuffle(items)
        for position, item in enumerate(sorted(items, key=lambda one: one.get("turn", 0))):
            item.pop("turn", None)
            item |= {"scope": scope, "id": f"m{position}"}
            memories.append(item)
        evidence = {right["id"]: 1.0}
        questions.append(Question(scope, scope, text, evidence, category, maker.now.isoformat()))
    return Dataset(f"generated-{part}", memories, questions)


class _Maker:
    def __init__(self, templates: dict[str, Any], chance: random.Random) -> None:
        self._templates = templates
        self.random = chance
        self.now = datetime.min

    def _one(self, name: str) -> Any:
        return self.random.choice(self._templates[name])

    def _some(self, name: str, count: int) -> list[Any]:
        return self.random.sample(self._templates[name], count)

    def _item(self, text: str, age: float | None = None, **fields: Any) -> _Item:
        days = self.random.uniform(0, 400) if age is None else age
        return {"text": text, "timestamp": (self.now - timedelta(days=days)).isoformat(), **fields}

    def unrelated(self, count: int) -> list[_Item]:
        return [self._item(text) for text in self._some("unrelated", count)]

    def time(self) -> _Case:
        """Like events; the question names the time of one."""
        subject, (phrase, age) = self._one("subjects"), self._one("times")
        right, *wrong = (text.format(subject) for text in self._some("events", 6))
        day = self.now - timedelta(days=age)
        when = phrase.format(
            day=day.day, month=f"{day:%B}", iso=f"{day:%Y-%m-%d}", weekday=f"{day:%A}"
        )
        ages = [days for days in range(0, 330) if abs(days - age) > (40 if age > 20 else 14)]
        others = [self._item(text, self.random.choice(ages)) for text in wrong]
        return self._one("time_questions").format(subject, when), [self._item(right, age), *others]

    def type(self) -> _Case:
        """One subject, in memories of each type. In half the cases it is left to be estimated."""
        subject, given = self._one("subjects"), self.random.random() < 0.5
        wanted, *unwanted = self.random.sample(_TYPES, 3)
        texts = [(wanted, self._one(wanted))]
        texts += [(kind, text) for kind in unwanted for text in self._some(kind, 3)]
        items = [
            self._item(text.format(subject), type=kind if given else None) for kind, text in texts
        ]
        return self._one(f"{wanted}_questions").format(subject), items

    def importance(self) -> _Case:
        """Like notes of which one is marked important, or says something grave."""
        subject = self._one("subjects")
        notes = [text.format(subject) for text in self._some("notes", 7)]
        if self.random.random() < 0.6:
            marks = [self.random.uniform(0.8, 1), *(self.random.uniform(0, 0.5) for _ in notes[1:])]
            items = [
                self._item(text, importance=mark) for text, mark in zip(notes, marks, strict=True)
            ]
        else:
            items = [self._item(text) for text in (self._one("grave").format(subject), *notes[1:])]
        return self._one("importance_questions").format(subject), items

    def topic(self) -> _Case:
        """An old, unimportant answer among fresh, important memories of other subjects."""
        (question, answer, _), *others = self._some("facts", CANDIDATES)
        right = self._item(answer.format(self._value(question)), 700, importance=0.1)
        wrong = [
            self._item(text.format(values[0]), self.random.uniform(0, 3), importance=1.0)
            for _, text, values in others
        ]
        return question, [right, *wrong]

    def _value(self, question: str) -> str:
        values = next(values for asked, _, values in self._templates["facts"] if asked == question)
        return str(self.random.choice(values))

    def outdated(self) -> _Case:
        """A fact that changed, with no link between its versions."""
        question, statement, values = self._one("facts")
        ages = sorted(self.random.sample(range(1, 900, 7), len(values)))
        shuffled = self.random.sample(values, len(values))
        return question, [
            self._item(statement.format(value), age)
            for value, age in zip(shuffled, ages, strict=True)
        ]

    def order(self) -> _Case:
        """Like events; the question asks for the first or the latest."""
        subject, end = self._one("subjects"), self.random.choice(["first", "latest"])
        ages = sorted(self.random.sample(range(1, 600, 5), 5), reverse=end == "first")
        events = zip(self._some("events", 5), ages, strict=True)
        items = [self._item(text.format(subject), age) for text, age in events]
        return self._one(f"{end}_questions").format(subject), items

    def assistant(self) -> _Case:
        """Two exchanges between a user and an assistant; the question asks for one reply."""
        exchanges = []
        for session, (subject, advice) in enumerate(self._some("advice", 2)):
            age = self.random.uniform(0, 400)
            turns = [
                ("user", self._one("requests").format(subject)),
                ("assistant", self._one("replies").format(subject, advice)),
                ("user", self._one("thanks").format(subject)),
                ("assistant", self._one("closings")),
            ]
            exchanges += [
                self._item(text, age, speaker=speaker, session=f"s{session}", turn=turn)
                for turn, (speaker, text) in enumerate(turns)
            ]
        reply = exchanges.pop(5)
        return self._one("assistant_questions").format(subject), [reply, *exchanges]

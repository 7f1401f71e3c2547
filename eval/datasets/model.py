"""Labelled questions, with the memories that they are asked of."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from retrieval.query.messages import QueryLike


@dataclass(frozen=True)
class Question:
    id: str
    scope: str
    text: str
    evidence: Mapping[str, float]
    """The gain of each right memory, by id. Empty: nothing should be returned."""
    category: str = ""
    now: str | float | None = None
    context: Sequence[Mapping[str, Any]] = ()
    """The messages before it, oldest first."""
    stale: Sequence[str] = ()
    """The ids of memories that its evidence has replaced. They should rank below the evidence."""
    ignored: str | None = None
    """The id of a memory that is left out of the ranking, because it is the question itself."""
    where: Mapping[str, Any] | None = None
    """The filter that it is asked with."""
    quotes: Sequence[str] = ()
    """The words of the evidence that tell the fact."""
    stale_quotes: Sequence[str] = ()
    """Those that tell an older version."""
    timezone: str | None = None
    """That of its naive times and of "yesterday", if not the store's."""

    @property
    def query(self) -> QueryLike:
        return [*self.context, {"role": "user", "content": self.text}]


@dataclass(frozen=True)
class Dataset:
    name: str
    memories: list[dict[str, Any]]
    """Each has a scope and an id, and is ready for `add_many`."""
    questions: list[Question]
    notes: list[str] = field(default_factory=list)
    """What was repaired or left out in reading it."""

    def by_scope(self) -> dict[str, tuple[list[dict[str, Any]], list[Question]]]:
        """The scopes that have questions."""
        scopes: dict[str, tuple[list[dict[str, Any]], list[Question]]] = defaultdict(
            lambda: ([], [])
        )
        for question in self.questions:
            scopes[question.scope][1].append(question)
        for memory in self.memories:
            if memory["scope"] in scopes:
                scopes[memory["scope"]][0].append(memory)
        return dict(scopes)

    def within(self, scopes: Collection[str]) -> "Dataset":
        return replace(self, questions=[one for one in self.questions if one.scope in scopes])

    def with_known_evidence(self, known: Collection[tuple[str, str]]) -> "Dataset":
        """Without the evidence that is not a `known` (scope, id), and with a note on it."""
        questions, unknown, dropped = [], [], 0
        for question in self.questions:
            found = {
                n: gain for n, gain in question.evidence.items() if (question.scope, n) in known
            }
            unknown += [f"{n} ({question.id})" for n in question.evidence if n not in found]
            if found or not question.evidence:
                questions.append(replace(question, evidence=found))
            else:
                dropped += 1
        if not unknown:
            return self
        note = (
            f"{len(unknown)} evidence id(s) name no memory and were ignored: "
            f"{', '.join(unknown[:10])}{', ...' if len(unknown) > 10 else ''}. "
            f"{dropped} question(s) had no other evidence and were left out."
        )
        return replace(self, questions=questions, notes=[*self.notes, note])

"""Judge prompts by what they tell. docs/evaluation.md defines the figures."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from math import inf
from statistics import fmean

from retrieval.eval.datasets.model import Question
from retrieval.eval.metrics import first_rank

from retrieval.context.builder import Context
from retrieval.context.prompt import Prompt
from retrieval.core.memory import Memory
from retrieval.retriever import Retriever
from retrieval.text.passages import Span

BUDGET = 1500
FIGURES = ("answered", "outdated", "current", "kept", "silent", "size")
_TOP, _CUT = 10, 300
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")


def quoted(text: str, quotes: Iterable[str]) -> list[Span]:
    """Where the text holds the quotes as whole words, case and punctuation aside."""
    words = list(_WORD.finditer(text))
    folded, spans = [word[0].casefold() for word in words], []
    for wanted in filter(None, (_WORD.findall(quote.casefold()) for quote in quotes)):
        spans += [
            (words[at].start(), words[at + len(wanted) - 1].end())
            for at, word in enumerate(folded)
            if word == wanted[0] and folded[at : at + len(wanted)] == wanted
        ]
    return spans


def overlapping(spans: Iterable[Span], others: Collection[Span]) -> list[bool]:
    return [any(start < to and at < end for at, to in others) for start, end in spans]


def judge(question: Question, prompt: Context, ranking: Sequence[str]) -> dict[str, float]:
    """The figures that this question counts for. Pins alone are an empty prompt."""

    def tells(quotes: Sequence[str], ids: Collection[str]) -> bool:
        if quotes:
            return bool(quoted(prompt.text, quotes))
        return any(one.id in ids for one in prompt.memories)

    figures: dict[str, float] = {"size": len(prompt.text)}
    if not question.evidence:
        return figures | {"silent": all(one.pinned for one in prompt.memories)}
    figures["answered"] = answered = tells(question.quotes, question.evidence)
    if question.stale:
        figures["outdated"] = not answered and tells(question.stale_quotes, question.stale)
        new, old = (
            first_rank(ranking[:_TOP], ids) or inf for ids in (question.evidence, question.stale)
        )
        figures["current"] = new < old
    return figures | ({"kept": answered} if question.category == "still-true" else {})


def means(judged: Iterable[dict[str, float]]) -> dict[str, float | None]:
    """None for a figure that no question counts for."""
    values = defaultdict(list)
    for figures in judged:
        for name, value in figures.items():
            values[name].append(value)
    return {name: fmean(values[name]) if values[name] else None for name in FIGURES}


def packed(retriever: Retriever, scope: str, ranking: Sequence[str], budget: int) -> Context:
    """What people make of a plain search: its top ten, each cut short, as far as they fit."""
    memories: list[Memory] = [
        one for name in ranking[:_TOP] if (one := retriever.get(name, scope=scope))
    ]
    prompt = Prompt(
        memories, budget, len, zone=retriever.timezone, own_scope=scope, mask_secrets=False
    )
    for one in memories:
        prompt.add([(one, [(0, _CUT)])])
    return Context(prompt.text, prompt.memories, None)

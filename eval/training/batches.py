"""What an embedder learns from: some questions of one scope, against some of its memories."""

import math
import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
from retrieval.eval.datasets.model import Question
from retrieval.eval.prompts import overlapping, quoted
from retrieval.eval.workbench import Workbench, ask

from retrieval.core.arrays import Array
from retrieval.text.passages import split_passages, with_speaker
from retrieval.text.sentences import split_sentences

_QUESTIONS, _MEMORIES = 60, 96
# In a larger scope, wrong memories that are drawn by chance would be too easy.
_MINED_ABOVE = 3 * _MEMORIES


class Scope(NamedTuple):
    texts: dict[str, str]
    """By id, as they are embedded. Of a long memory this is one passage."""
    questions: list[Question]
    pools: Mapping[str, list[str]]
    """By a question's text, the ids that a search finds for it."""


class Batch(NamedTuple):
    """The masks have a line for each question. The labels of heads are empty if unknown."""

    questions: list[Question]
    texts: list[str]
    right: Array
    stale: Array
    owners: Array
    """For each sentence of the texts, the position of its text."""
    right_sentences: Array
    heads: dict[str, list[bool]]
    """By the names in rank/heads.py: of each text, sentence or question."""


def scopes_of(bench: Workbench, embedder: str) -> list[Scope]:
    """A scope is searched with `embedder` if it is large, or has long memories."""
    by_scope = bench.dataset.by_scope()
    large = [
        name
        for name, (memories, _) in by_scope.items()
        if len(memories) > _MINED_ABOVE or any(len(one["text"]) > 2000 for one in memories)
    ]
    pools, passages = defaultdict[str, dict[str, list[str]]](dict), dict[tuple[str, str], str]()
    searched = bench.asking(bench.dataset.within(large).questions)
    for retriever, questions in searched.scopes(embedder) if large else ():
        for question in questions:
            hits = ask(retriever, question, 20)
            pools[question.scope][question.text] = [hit.id for hit in hits]
            passages |= {
                (question.scope, h.id): h.passage for h in hits if h.id in question.evidence
            }

    def text(memory: dict[str, Any]) -> str:
        opening = memory["text"][: split_passages(memory["text"])[0][1]]
        passage = passages.get((memory["scope"], memory["id"]), opening)
        return with_speaker(passage, memory.get("speaker"))

    return [
        Scope({one["id"]: text(one) for one in memories}, questions, pools[name])
        for name, (memories, questions) in by_scope.items()
    ]


def epoch(scopes: Iterable[Scope], chance: random.Random) -> list[tuple[Scope, list[Question]]]:
    """Every question once, in the order of the steps."""
    steps = []
    for scope in scopes:
        asked = chance.sample(scope.questions, len(scope.questions))
        count = math.ceil(len(asked) / _QUESTIONS)
        steps += [(scope, asked[at::count]) for at in range(count)]
    return chance.sample(steps, len(steps))


def draw(scope: Scope, questions: list[Question], chance: random.Random) -> Batch:
    """With their evidence and its old versions, and then the likeliest wrong memories."""
    needed = dict.fromkeys(name for one in questions for name in (*one.evidence, *one.stale))
    found = chain(*zip_longest(*(scope.pools.get(one.text, ()) for one in questions)))
    others = chance.sample([*scope.texts], min(len(scope.texts), _MEMORIES))
    ids = [name for name in dict.fromkeys(chain(needed, found, others)) if name in scope.texts]
    return batch(scope, questions, ids[: max(_MEMORIES, len(needed) * 5 // 4)])


def batch(scope: Scope, questions: list[Question], ids: Sequence[str]) -> Batch:
    texts = [scope.texts[name] for name in ids]
    # A follow-up says too little by itself to be matched with anything.
    right = np.array(
        [
            [name in one.evidence and one.category != "follow-up" for name in ids]
            for one in questions
        ]
    )
    stale = np.array([[name in one.stale for name in ids] for one in questions])
    sentences = [split_sentences(text) for text in texts]

    def telling(quotes: Mapping[str, Sequence[str]]) -> list[bool]:
        return [
            tells
            for name, text, own in zip(ids, texts, sentences, strict=True)
            for tells in overlapping(own, quoted(text, quotes[name]) if name in quotes else ())
        ]

    told = defaultdict[str, list[str]](list)
    for one in scope.questions:
        for name in (*one.evidence, *one.stale):
            told[name] += [*one.quotes, *one.stale_quotes]
    news = {name for one in scope.questions if one.stale for name in one.evidence}
    has_quotes, has_needless = any(told.values()), not all(q.evidence for q in scope.questions)
    heads = {
        "fact": [name in told for name in ids if has_quotes],
        "news": [name in news for name in ids if news],
        "sentence": telling(told) if has_quotes else [],
        "need": [bool(one.evidence) for one in questions if has_needless],
        "past": [one.category == "past" for one in questions if has_quotes],
    }
    owners = np.arange(len(ids)).repeat(list(map(len, sentences)))
    answering = [telling(dict.fromkeys(one.evidence, one.quotes)) for one in questions]
    return Batch(questions, texts, right, stale, owners, answering & right[:, owners], heads)

"""Each labelled question's candidates and signals, gathered once for any number of fits."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from retrieval.eval.datasets.model import Question
from retrieval.eval.metrics import measure
from retrieval.eval.workbench import request_for

from rerank.settings import DEFAULT_POOL
from retrieval.arrays import Array
from retrieval.open_store import OpenStore
from retrieval.query.messages import read_conversation
from retrieval.rank import signals
from retrieval.search.features import read_features
from retrieval.search.first_stage import rank_pool
from retrieval.search.matches import match
from retrieval.search.proposals import in_insertion_order


class Example(NamedTuple):
    """The candidates never depend on the weights, so this ranks exactly as a search would."""

    source: str
    question: Question
    ids: list[str]
    names: list[str]
    """Empty if no weight has a say in the order, which is then that of `ids`."""
    values: Array
    """A row for each of `ids`, a column for each of `names`."""

    @property
    def right(self) -> Array:
        return np.array([name in self.question.evidence for name in self.ids], bool)

    def scores(self, weights: Mapping[str, float]) -> Array:
        scores: Array = self.values @ np.array([weights.get(name, 0.0) for name in self.names])
        return scores

    def figures(self, weights: Mapping[str, float], k: int = 10) -> dict[str, float]:
        order = np.argsort(-self.scores(weights), kind="stable")[: max(k, DEFAULT_POOL)]
        return measure([self.ids[at] for at in order], self.question.evidence, k)


def gather(store: OpenStore, question: Question, source: str) -> Example:
    with match(store, read_conversation(question.query), request_for(store, question)) as matches:
        rows = rank_pool(matches, 10, DEFAULT_POOL, store.weights).rows
        measured = {}
        if matches.query.has_topic and len(rows):
            rows = in_insertion_order(matches, rows)
            measured = signals.measure(read_features(matches, rows))
        ids = matches.view.ids(rows)
    values = np.array(list(measured.values()), np.float32).reshape(len(measured), len(rows))
    return Example(source, question, ids, list(measured), values.T)


class _Asked(Protocol):
    @property
    def source(self) -> str: ...
    @property
    def question(self) -> Question: ...


T = TypeVar("T", bound=_Asked)


def folds(examples: Sequence[T], count: int, seed: int = 0) -> Iterator[tuple[list[T], list[T]]]:
    """Pairs of (fitted on, held out). A source is split by scope if it has enough of them."""
    fold_of = assign_folds([(one.source, one.question) for one in examples], count, seed)
    for fold in range(count):
        pairs = list(zip(examples, fold_of, strict=True))
        yield [one for one, at in pairs if at != fold], [one for one, at in pairs if at == fold]


def assign_folds(asked: Sequence[tuple[str, Question]], count: int, seed: int) -> list[int]:
    """For each (source, question). With too few scopes, a source is split by wording."""
    scopes: dict[str, set[str]] = {}
    for source, question in asked:
        scopes.setdefault(source, set()).add(question.scope)
    units = [
        (source, one.scope if len(scopes[source]) >= count else one.text.casefold())
        for source, one in asked
    ]
    fold_of: dict[tuple[str, str], int] = {}
    for source in scopes:
        own = sorted({unit for unit in units if unit[0] == source})
        order = np.random.default_rng(seed).permutation(len(own))
        fold_of |= {own[at]: place % count for place, at in enumerate(order.tolist())}
    return [fold_of[unit] for unit in units]

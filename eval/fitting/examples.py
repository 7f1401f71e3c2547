"""Each labelled question's candidates and signals, gathered once for any number of fits."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from retrieval.eval.datasets.model import Question
from retrieval.eval.metrics import measure
from retrieval.eval.workbench import study

from retrieval.core.arrays import Array
from retrieval.core.results import POOL
from retrieval.rank.weights import Weights
from retrieval.retriever import Retriever
from retrieval.search.first_stage import rank
from retrieval.search.matches import Matches


class Example(NamedTuple):
    """With the shipped weights, this ranks exactly as a search would.

    With others it nearly does: the candidates are the same, but a search would read the token data
    of a slightly different 50.
    """

    source: str
    question: Question
    ids: list[str]
    right: Array
    stale: Array
    names: list[str]
    """Empty if no weight has a say in the order, which is then that of `ids`."""
    values: Array
    """A row for each of `ids`, a column for each of `names`."""
    has_default_model: bool

    def scores(self, weights: Mapping[str, float]) -> Array:
        scores: Array = self.values @ np.array([weights.get(name, 0.0) for name in self.names])
        return scores

    def figures(self, weights: Mapping[str, float], k: int = 10) -> dict[str, float]:
        order = np.argsort(-self.scores(weights), kind="stable")[: max(k, POOL)]
        return measure([self.ids[at] for at in order], self.question.evidence, k)


def gather(retriever: Retriever, question: Question, source: str) -> Example:
    def example(matches: Matches) -> Example:
        ranking = rank(matches, Weights.shipped(matches.has_default_model))
        names = list(ranking.weights) if matches.query.has_topic else []
        ids, values = matches.view.ids(ranking.rows), ranking.signals[: len(names)]
        right, stale = (np.isin(ids, [*own]) for own in (question.evidence, question.stale))
        return Example(
            source,
            question,
            ids,
            right,
            stale,
            names,
            values.T.astype(np.float32),
            matches.has_default_model,
        )

    return study(retriever, question, example)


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

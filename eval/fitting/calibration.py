"""Fit `relevance`, so that 0.5 parts right answers from the best hits of unrelated queries."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from retrieval.eval.datasets.model import Question
from retrieval.eval.fitting.newton import logistic_loss, minimise
from retrieval.eval.workbench import study

from retrieval.api import Mode
from retrieval.core.arrays import Array
from retrieval.rank.relevance import THRESHOLD
from retrieval.rank.weights import Weights
from retrieval.retriever import Retriever
from retrieval.search.features import judged_by, read_clues
from retrieval.search.first_stage import rank
from retrieval.search.matches import Matches

_TOP = 10
_MODES: tuple[Mode, ...] = ("memory", "lexical")


class Probe(NamedTuple):
    """The clues of one search's top hits. A question without evidence is an unrelated one."""

    source: str
    question: Question
    mode: str
    names: list[str]
    values: Array
    right: Array

    def logits(self, weights: Mapping[str, float]) -> Array:
        logits: Array = self.values @ np.array([weights[name] for name in self.names])
        return logits

    def passing(self, weights: Mapping[str, float], threshold: float) -> Array:
        """A mask of the hits that a search with this `min_relevance` keeps."""
        kept: Array = self.logits(weights) >= np.log(threshold / (1 - threshold))
        return kept


def probe(retriever: Retriever, question: Question, source: str) -> Iterator[Probe]:
    """With vectors and without, since each has its own weights."""

    def clues(matches: Matches) -> Probe | None:
        if not matches.query.has_topic:
            return None
        rows = rank(matches, Weights.shipped(matches.has_default_model)).rows[:_TOP]
        found, mode = read_clues(judged_by(matches), rows), matches.request.mode
        right = np.array([name in question.evidence for name in matches.view.ids(rows)], bool)
        values = np.array([np.broadcast_to(one, len(rows)) for one in found.values()], float)
        return Probe(source, question, mode, list(found), values.T, right)

    return filter(None, (study(retriever, question, clues, mode) for mode in _MODES))


def fit_relevance(
    probes: Sequence[Probe], prior: Mapping[str, float], pull: float
) -> dict[str, float]:
    """Logistic regression of each answerable question's right hits against unrelated ones' best.

    Both kinds weigh the same in each source, so 0.5 is where either is as likely as the other.
    """
    names, weights = list(prior), dict(prior)
    usable = [
        one for one in probes if one.right.any() or (len(one.right) and not one.question.evidence)
    ]
    kinds = [(one.source, "constant" in one.names, bool(one.question.evidence)) for one in usable]
    sizes = Counter(kinds)
    paired = [(source, vectors, not label) in sizes for source, vectors, label in kinds]
    if not any(paired):
        return weights
    share = np.array([both / sizes[kind] for kind, both in zip(kinds, paired, strict=True)])
    share /= share.sum()
    labels = np.array([label for _, _, label in kinds], float)
    values = np.zeros((len(usable), len(names)))

    loss = logistic_loss(values, labels, share)
    # More of a match never lowers relevance.
    low = np.array([-np.inf if name.startswith(("constant", "scope")) else 0 for name in names])
    # Which hit is a question's best depends on the weights, so the two are settled in turn.
    for _ in range(3):
        for row, one in zip(values, usable, strict=True):
            among = np.flatnonzero(one.right | (not one.question.evidence))
            best = among[one.logits(weights).take(among).argmax()]
            row[[names.index(name) for name in one.names]] = one.values[best]
        start, high = np.array(list(prior.values())), np.full(len(names), np.inf)
        fitted = minimise(loss, start, pull, low, high, start)
        weights = dict(zip(names, fitted.tolist(), strict=True))
    return weights


def separation(
    probes: Sequence[Probe], weights: Mapping[str, float], threshold: float = THRESHOLD
) -> tuple[list[bool], list[bool]]:
    """Which answerable questions keep a right hit, and which others get no hit at all.

    A question whose answer is not among its hits is left out: no threshold could keep that.
    """
    kept = [
        bool(one.passing(weights, threshold)[one.right].any()) for one in probes if one.right.any()
    ]
    others = (one for one in probes if not one.question.evidence)
    return kept, [not one.passing(weights, threshold).any() for one in others]

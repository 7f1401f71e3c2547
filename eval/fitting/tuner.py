"""Adapt the shipped weights to a user's labelled questions, and say whether that helps."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from retrieval.eval.fitting.calibration import Probe, fit_relevance, probe, separation
from retrieval.eval.fitting.examples import Example, folds, gather
from retrieval.eval.fitting.listwise import fit_signals
from retrieval.eval.metrics import interval
from retrieval.eval.workbench import Workbench

from retrieval.rank.weights import Weights
from retrieval.retriever import store_of

MIN_QUESTIONS = 20
MIN_UNRELATED = 5
FOLDS = 5
# The shipped weights count for as much as about this many of the user's questions would.
_SIGNAL_PULL = 2.0
_RELEVANCE_PULL = 0.1


class Tuning(NamedTuple):
    weights: Weights
    """Fitted on all of the questions."""
    report: dict[str, Any]
    """Cross-validated: each question is scored by weights that were fitted without it."""


def tune(benches: Iterable[Workbench], embedder: str | None, k: int, seed: int) -> Tuning:
    examples: list[Example] = []
    probes: list[Probe] = []
    name = None
    for bench in benches:
        for retriever, questions in bench.scopes(embedder):
            for question in questions:
                probes += probe(retriever, question, bench.dataset.name)
                examples += [gather(retriever, question, bench.dataset.name)] * bool(
                    question.evidence
                )
            name = store_of(retriever).embedder.name
    if len(examples) < MIN_QUESTIONS:
        raise ValueError(
            f"Tuning needs at least {MIN_QUESTIONS} questions with evidence, not {len(examples)}."
        )
    shipped = Weights.shipped()
    report = {
        "questions": len(examples),
        "metrics": _ranking_gain(examples, k, seed),
        "threshold": None,
    }
    relevance = shipped.relevance
    if len({one.question.text for one in probes if not one.question.evidence}) >= MIN_UNRELATED:
        relevance, report["threshold"] = _relevance(probes), _threshold_gain(probes, seed)
    return Tuning(Weights(_signals(examples), relevance, name), report)


def _signals(examples: Sequence[Example]) -> dict[str, float]:
    return fit_signals(examples, Weights.shipped().signals, _SIGNAL_PULL / max(len(examples), 1))


def _relevance(probes: Sequence[Probe]) -> dict[str, float]:
    return fit_relevance(probes, Weights.shipped().relevance, _RELEVANCE_PULL / max(len(probes), 1))


def _ranking_gain(examples: Sequence[Example], k: int, seed: int) -> dict[str, Any]:
    pairs = []
    for fitted_on, held_out in folds(examples, FOLDS, seed):
        weights = _signals(fitted_on)
        pairs += [
            (one.figures(Weights.shipped().signals, k), one.figures(weights, k)) for one in held_out
        ]
    return {
        metric: {
            "shipped": fmean(old[metric] for old, _ in pairs),
            "tuned": fmean(new[metric] for _, new in pairs),
            "gain": interval([new[metric] - old[metric] for old, new in pairs])._asdict(),
        }
        for metric in dict.fromkeys(["hit@1", f"hit@{k}", f"recall@{k}", "mrr"])
    }


def _threshold_gain(probes: Sequence[Probe], seed: int) -> dict[str, Any]:
    outcomes: dict[str, tuple[list[bool], list[bool]]] = {"shipped": ([], []), "tuned": ([], [])}
    for fitted_on, held_out in folds(probes, FOLDS, seed):
        searched = [one for one in held_out if one.mode == "memory"]
        for name, weights in (
            ("shipped", Weights.shipped().relevance),
            ("tuned", _relevance(fitted_on)),
        ):
            for listed, found in zip(outcomes[name], separation(searched, weights), strict=True):
                listed += found
    return {
        name: {"kept": fmean(kept or [0]), "rejected": fmean(rejected or [0])}
        for name, (kept, rejected) in outcomes.items()
    }

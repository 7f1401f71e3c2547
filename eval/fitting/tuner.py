"""Adapt the shipped weights to a user's labelled questions, and say whether that helps."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from itertools import chain
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

from retrieval.eval.datasets.model import Question
from retrieval.eval.fitting.calibration import Probe, fit_relevance, probe, separation
from retrieval.eval.fitting.examples import Example, assign_folds, gather
from retrieval.eval.fitting.judgements import Sample, fit_judgements, replacements, samples
from retrieval.eval.fitting.listwise import fit_signals
from retrieval.eval.metrics import compare
from retrieval.eval.prompts import BUDGET, judge, means
from retrieval.eval.workbench import Workbench, ask, options_for

from retrieval.context.builder import build_context
from retrieval.rank.weights import Weights
from retrieval.retriever import store_of

MIN_QUESTIONS = 20
MIN_UNRELATED = 5
FOLDS = 5
# The shipped weights count for as much as about this many of the user's questions would.
_SIGNAL_PULL = 2.0
_RELEVANCE_PULL = 0.1
_JUDGEMENT_PULL = 10.0

T = TypeVar("T", Example, Probe, Sample)
_Choices = dict[str, Callable[[Question], Weights]]
"""The shipped weights, and those that were tuned without a question."""


class Tuning(NamedTuple):
    weights: Weights
    """Fitted on all of the questions."""
    report: dict[str, Any]
    """Cross-validated: each question is scored by weights that were fitted without it."""


def tune(benches: Iterable[Workbench], embedder: str | None, k: int, seed: int) -> Tuning:
    benches, name = list(benches), None
    examples: list[Example] = []
    probes: list[Probe] = []
    judged: list[Sample] = []
    for bench in benches:
        source, replaced = bench.dataset.name, replacements(bench.dataset.questions)
        for retriever, questions in bench.scopes(embedder):
            for question in questions:
                probes += probe(retriever, question, source)
                examples += [gather(retriever, question, source)] * bool(question.evidence)
                judged += samples(retriever, question, source, replaced)
            name = store_of(retriever).embedder.name
    if len(examples) < MIN_QUESTIONS:
        raise ValueError(
            f"Tuning needs at least {MIN_QUESTIONS} questions with evidence, not {len(examples)}."
        )
    shipped = Weights.shipped(any(one.has_default_model for one in examples))
    if len({one.question.text for one in probes if not one.question.evidence}) < MIN_UNRELATED:
        probes, judged = [], [one for one in judged if one.section != "need"]

    def fit(leaving_out: Container[int] = ()) -> Weights:
        def kept(gathered: Sequence[T]) -> list[T]:
            return [one for one in gathered if id(one.question) not in leaving_out]

        own, probed = kept(examples), kept(probes)
        return fit_judgements(kept(judged), shipped, _JUDGEMENT_PULL)._replace(
            signals=fit_signals(own, shipped.signals, _SIGNAL_PULL / max(len(own), 1)),
            relevance=fit_relevance(
                probed, shipped.relevance, _RELEVANCE_PULL / (len(probed) or 1)
            ),
            embedder=name,
        )

    asked = [(bench.dataset.name, one) for bench in benches for one in bench.dataset.questions]
    folds = {
        id(one): at for (_, one), at in zip(asked, assign_folds(asked, FOLDS, seed), strict=True)
    }
    crossed = [fit({one for one in folds if folds[one] == at}) for at in range(FOLDS)]
    choices: _Choices = {"shipped": lambda _: shipped, "tuned": lambda one: crossed[folds[id(one)]]}
    report = {
        "questions": len(examples),
        "metrics": _ranking_gain(examples, choices, k),
        "threshold": _threshold_gain(probes, choices) if probes else None,
        "context": _prompt_gain(benches, embedder, choices),
    }
    return Tuning(fit(), report)


def _ranking_gain(examples: Sequence[Example], choices: _Choices, k: int) -> dict[str, Any]:
    shipped, tuned = (
        [one.figures(choose(one.question).signals, k) for one in examples]
        for choose in choices.values()
    )
    metrics = dict.fromkeys(["hit@1", f"hit@{k}", f"recall@{k}", "mrr"])
    compared = {metric: compare(shipped, tuned, metric).values() for metric in metrics}
    return {name: dict(zip([*choices, "gain"], own, strict=True)) for name, own in compared.items()}


def _threshold_gain(probes: Sequence[Probe], choices: _Choices) -> dict[str, Any]:
    figures, searched = {}, [one for one in probes if one.mode == "memory"]
    for name, choose in choices.items():
        outcomes = [separation([one], choose(one.question).relevance) for one in searched]
        kept, rejected = ([*chain(*own)] or [0] for own in zip(*outcomes, strict=True))
        figures[name] = {"kept": fmean(kept), "rejected": fmean(rejected)}
    return figures


def _prompt_gain(
    benches: Iterable[Workbench], embedder: str | None, choices: _Choices
) -> dict[str, Any]:
    judged = defaultdict(list)
    for retriever, questions in chain.from_iterable(one.scopes(embedder) for one in benches):
        for question in questions:
            for name, choose in choices.items():
                store_of(retriever).weights = choose(question)
                prompt = build_context(
                    retriever, question.query, BUDGET, len, options_for(question)
                )
                judged[name].append(judge(question, prompt, ask(retriever, question).pool))
    return {name: means(own) for name, own in judged.items()}

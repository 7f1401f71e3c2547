"""One pass over labelled sets, which gathers all that the shipped weights' tables need."""

import random
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from retrieval.eval.datasets.model import Dataset, Question
from retrieval.eval.datasets.public import KEPT_SETS, WRITTEN_SETS
from retrieval.eval.fitting.calibration import Probe, fit_relevance, probe
from retrieval.eval.fitting.examples import Example, assign_folds, gather
from retrieval.eval.fitting.judgements import Sample, fit_judgements, replacements, samples
from retrieval.eval.fitting.listwise import fit_signals
from retrieval.eval.metrics import measure
from retrieval.eval.workbench import KEYWORDS_ONLY, Workbench, ask

from retrieval.api import Mode
from retrieval.embed.base import DEFAULT_MODEL
from retrieval.rank.weights import SECTIONS, Weights

PLAIN_MODES: tuple[Mode, ...] = ("lexical", "dense", "rrf")
UNFITTED = ("generated-test", "chat-logs")
SMALL_SETS = (
    *WRITTEN_SETS,
    "agent-turns",
    "prefeval",
    "madial",
    "mtrag",
    "locomo-facts",
    "factconsolidation",
    "locomo",
)
"""The prompt's judgements are fitted on these and the kept sets. The rest are mostly quizzes."""
FOREIGN = "foreign"
"""The category of a question that was taken from another set, and so has no answer here."""

ONLY_TUNED = ("by_assistant",)
"""Stores disagree on the sign of these, so we ship 0 and leave them to `memsift tune`."""
DROPPED = ("same_day",)
"""With the default embedder, these earn too little."""

_FOLDS = 3
_SIGNAL_PULL = 3e-4
_RELEVANCE_PULL = 1e-4
_JUDGEMENT_PULL = 1.0
_FOREIGN_A_SET = 150

Figures = dict[str, list[dict[str, float]]]
"""By set, the metrics of each of its questions."""


def family(source: str) -> str:
    """Sets that share their questions or their makers, such as locomo and locomo-facts."""
    return source.partition("-")[0]


class Study:
    """With another `embedder` than the default, it also fits the weights for keywords alone.

    Of the signals, only those that are not `fixed` are fitted. Relevance is fitted if none is.
    """

    def __init__(
        self, datasets: Sequence[Dataset], cache: Path | None, embedder: str, fixed: Collection[str]
    ) -> None:
        self.examples: list[Example] = []
        self.probes: list[Probe] = []
        self.judged: list[Sample] = []
        self.plain: dict[str, Figures] = {mode: {} for mode in PLAIN_MODES}
        self._is_default, self._fixed = embedder == DEFAULT_MODEL, fixed
        self.shipped = Weights.shipped(self._is_default)
        for dataset in datasets:
            foreign = [] if fixed else _foreign(dataset, datasets)
            bench = Workbench(dataset, cache)
            self._gather(bench.asking([*dataset.questions, *foreign]), dataset.name, embedder)
            if dataset.name in WRITTEN_SETS and not self._is_default:
                self._gather(bench, f"{dataset.name}, keywords only", KEYWORDS_ONLY)

    def _gather(self, bench: Workbench, name: str, embedder: str) -> None:
        # The changes are judged inside a search, where no set can be left out afterwards.
        replaced = replacements(bench.dataset.questions if name in KEPT_SETS else [])
        is_real = not name.startswith("generated")
        is_judged = bench.dataset.name in (*SMALL_SETS, *KEPT_SETS)
        for retriever, questions in bench.scopes(embedder):
            for question in questions:
                if is_real and not self._fixed:
                    self.probes += probe(retriever, question, name)
                if is_judged and question.category != FOREIGN:
                    self.judged += samples(retriever, question, name, replaced)
                if question.evidence:
                    self.examples.append(gather(retriever, question, name))
                    for mode in () if self._fixed or embedder == KEYWORDS_ONLY else PLAIN_MODES:
                        pool = ask(retriever, question, 1, mode=mode).pool
                        figures = measure(pool, question.evidence, 10)
                        self.plain[mode].setdefault(name, []).append(figures)

    def of(self, source: str) -> list[Example]:
        return [one for one in self.examples if one.source == source]

    def figures(self, example: Example, signals: Mapping[str, float]) -> dict[str, float]:
        """A query that the default embedder cannot read is ranked by the general weights."""
        is_own = example.has_default_model == self._is_default
        return example.figures(signals if is_own else Weights.shipped(False).signals)

    def fit(self, leaving_out: str = "") -> Weights:
        """The signals and relevance, on every set but those of one family."""
        examples = [one for one in self.examples if family(one.source) != leaving_out]
        probes = [one for one in self.probes if _is_fitted(one.source, leaving_out)]
        zeros = dict.fromkeys(self.shipped.relevance, 0.0)
        relevance = fit_relevance(probes, zeros, _RELEVANCE_PULL) if probes else {}
        return Weights(self._fit_signals(examples), relevance).over(self.shipped)

    def fit_all(self) -> Weights:
        """With the prompt's judgements, and without what the general weights already say."""
        zeros = {name: dict.fromkeys(getattr(self.shipped, name), 0.0) for name in SECTIONS}
        judged = [one for one in self.judged if _is_fitted(one.source)]
        fitted = self.fit()
        signals, relevance = (
            {name: one for name, one in own.items() if not (self._is_default and "_alone" in name)}
            for own in (fitted.signals, fitted.relevance)
        )
        prompt = fit_judgements(judged, Weights(**zeros, embedder=None), _JUDGEMENT_PULL)
        return prompt._replace(signals=signals, relevance=relevance)

    def cross_validate(self, without: Collection[str] = ()) -> Figures:
        """Each question is scored by weights fitted on other scopes, `without` these signals."""
        figures: Figures = {}
        folds = assign_folds([(one.source, one.question) for one in self.examples], _FOLDS, 0)
        pairs = list(zip(self.examples, folds, strict=True))
        for fold in range(_FOLDS):
            weights = self._fit_signals([one for one, at in pairs if at != fold], without)
            for one in (one for one, at in pairs if at == fold):
                figures.setdefault(one.source, []).append(self.figures(one, weights))
        return figures

    def _fit_signals(
        self, examples: Sequence[Example], without: Collection[str] = ()
    ) -> dict[str, float]:
        prior = {name: one * (name in self._fixed) for name, one in self.shipped.signals.items()}
        fitted = [
            one
            for one in examples
            if _is_fitted(one.source) and one.has_default_model == self._is_default
        ]
        unfitted = {*self._fixed, *without, *ONLY_TUNED, *DROPPED * self._is_default}
        return fit_signals(fitted, prior, _SIGNAL_PULL, unfitted)


def _is_fitted(source: str, leaving_out: str = "") -> bool:
    return source not in UNFITTED and family(source) != leaving_out


def _foreign(dataset: Dataset, datasets: Sequence[Dataset]) -> list[Question]:
    """Other sets' questions in the same script, with their context, put to this one's scopes."""
    if dataset.name.endswith("-zh") or dataset.name.startswith("generated"):
        return []
    others = [
        one
        for one in datasets
        if family(one.name) not in (family(dataset.name), "generated") and "-zh" not in one.name
    ]
    chance, questions = random.Random(0), []
    for number in range(_FOREIGN_A_SET):
        here, asked = (
            chance.choice(dataset.questions),
            chance.choice(chance.choice(others).questions),
        )
        name = f"{FOREIGN}-{number}"
        questions.append(
            Question(name, here.scope, asked.text, {}, FOREIGN, here.now, asked.context)
        )
    return questions

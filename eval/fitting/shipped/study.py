"""One pass over labelled sets, which gathers all that the shipped weights' tables need."""

import random
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from retrieval.eval.datasets.model import Dataset, Question
from retrieval.eval.datasets.public import WRITTEN_SETS
from retrieval.eval.fitting.calibration import Probe, fit_relevance, probe
from retrieval.eval.fitting.examples import Example, folds, gather
from retrieval.eval.fitting.listwise import fit_signals
from retrieval.eval.metrics import measure
from retrieval.eval.workbench import KEYWORDS_ONLY, Workbench, ask

from retrieval.api import Mode
from retrieval.rank.weights import Weights

PLAIN_MODES: tuple[Mode, ...] = ("lexical", "dense", "rrf")
UNFITTED = "generated-test"
FOREIGN = "foreign"
"""The category of a question that was taken from another set, and so has no answer here."""

ONLY_TUNED = ("by_assistant",)
"""Stores disagree on the sign of these, so we ship 0 and leave them to `memsift tune`."""

_FOLDS = 3
_SIGNAL_PULL = 3e-4
_RELEVANCE_PULL = 1e-4
_FOREIGN_A_SET = 150

Figures = dict[str, list[dict[str, float]]]
"""By set, the metrics of each of its questions."""


def family(source: str) -> str:
    """Sets that share their questions or their makers, such as locomo and locomo-facts."""
    return source.partition("-")[0]


class Study:
    def __init__(self, datasets: Sequence[Dataset], cache: Path | None) -> None:
        self.examples: list[Example] = []
        self.probes: list[Probe] = []
        self.plain: dict[str, Figures] = {mode: {} for mode in PLAIN_MODES}
        for dataset in datasets:
            bench = Workbench(dataset, cache)
            self._gather(bench.asking([*dataset.questions, *_foreign(dataset, datasets)]))
            if dataset.name in WRITTEN_SETS:
                self._gather_without_vectors(bench)

    def _gather(self, bench: Workbench) -> None:
        name = bench.dataset.name
        for retriever, questions in bench.scopes():
            for question in questions:
                if not name.startswith("generated"):
                    self.probes += probe(retriever, question, name)
                if question.evidence:
                    self.examples.append(gather(retriever, question, name))
                    for mode in PLAIN_MODES:
                        pool = ask(retriever, question, 1, mode=mode).pool
                        figures = measure(pool, question.evidence, 10)
                        self.plain[mode].setdefault(name, []).append(figures)

    def _gather_without_vectors(self, bench: Workbench) -> None:
        """The weights for a store without an embedder need examples too."""
        name = f"{bench.dataset.name}, keywords only"
        for retriever, questions in bench.scopes(KEYWORDS_ONLY):
            for question in questions:
                self.probes += [
                    one for one in probe(retriever, question, name) if one.mode == "memory"
                ]
                self.examples += [gather(retriever, question, name)] * bool(question.evidence)

    def of(self, source: str) -> list[Example]:
        return [one for one in self.examples if one.source == source]

    def fit(self, leaving_out: str = "") -> Weights:
        """On every set but those of one family."""
        examples = [one for one in self.examples if family(one.source) != leaving_out]
        probes = [one for one in self.probes if family(one.source) != leaving_out]
        relevance = dict.fromkeys(Weights.shipped().relevance, 0.0)
        return Weights(_fit_signals(examples), fit_relevance(probes, relevance, _RELEVANCE_PULL))

    def cross_validate(self, without: Collection[str] = ()) -> Figures:
        """Each question is scored by weights fitted on other scopes, `without` these signals."""
        figures: Figures = {}
        for fitted_on, held_out in folds(self.examples, _FOLDS):
            weights = _fit_signals(fitted_on, without)
            for one in held_out:
                figures.setdefault(one.source, []).append(one.figures(weights))
        return figures


def _fit_signals(examples: Sequence[Example], without: Collection[str] = ()) -> Mapping[str, float]:
    zeros = dict.fromkeys(Weights.shipped().signals, 0.0)
    kept = {name: 0.0 for name in zeros if name not in (*without, *ONLY_TUNED)}
    fitted = [one for one in examples if one.source != UNFITTED]
    return zeros | fit_signals(fitted, kept, _SIGNAL_PULL)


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

"""Ask every question in every configuration, and record what came back."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, cast

from retrieval.eval.configuration import CLASSIC, PLAIN, Configuration
from retrieval.eval.datasets.model import Question
from retrieval.eval.plain import PlainHybrid
from retrieval.eval.workbench import Workbench, ask, request_for

from rerank import RerankReport
from rerank.settings import DEFAULT_POOL
from retrieval import read
from retrieval.agent.blend import ClassicBlend, rank_classically
from retrieval.api import Mode
from retrieval.instants import to_datetime
from retrieval.open_store import OpenStore
from retrieval.rank.weights import Weights
from retrieval.results import Results
from retrieval.search.first_stage import DEPTH


class Answer(NamedTuple):
    question: Question
    ranking: list[str]
    """The top k, then the rest of the pool."""
    pool: list[str]
    """In the first stage's order."""
    best_relevance: float | None
    rerank: RerankReport
    milliseconds: float


@dataclass
class Run:
    configuration: Configuration
    answers: list[Answer] = field(default_factory=list)


def run(bench: Workbench, configurations: Sequence[Configuration], k: int = 10) -> list[Run]:
    """Every run has the questions in the same order, so that their answers pair up."""
    runs = [Run(configuration) for configuration in configurations]
    by_model: dict[tuple[str | None, int | None], list[Run]] = defaultdict(list)
    for one in runs:
        by_model[one.configuration.embedder, one.configuration.dimensions].append(one)
    files = {
        one.weights: Weights.from_file(Path(one.weights)) for one in configurations if one.weights
    }
    for model, sharing in by_model.items():
        own_weights = None
        for store, questions in bench.scopes(*model):
            own_weights = own_weights or store.weights
            plain: PlainHybrid | None = None
            for question in questions:
                for one in sharing:
                    configuration = one.configuration
                    store.weights = files.get(configuration.weights or "", own_weights)
                    if configuration.mode == PLAIN:
                        plain = plain or PlainHybrid(
                            read.memories(store, question.scope, None, None, 0, newest_first=False)
                        )
                        one.answers.append(_ask_plain(store, plain, question, k))
                    elif configuration.mode == CLASSIC:
                        one.answers.append(_ask_classic(store, question, k))
                    else:
                        one.answers.append(_ask(store, configuration, question, k))
    return runs


def _ask(store: OpenStore, configuration: Configuration, question: Question, k: int) -> Answer:
    results = ask(store, question, k, cast(Mode, configuration.mode), configuration.rerank)
    ranking = list(dict.fromkeys([*(hit.id for hit in results), *results.pool]))
    if results.rerank.status == "reordered":
        ranking.sort(key=lambda name: -results.rerank.scores[name])
    best = max((hit.relevance for hit in results), default=0.0)
    return Answer(question, ranking, results.pool, best, results.rerank, _milliseconds(results))


def _ask_classic(store: OpenStore, question: Question, k: int) -> Answer:
    nearest = ask(store, question, max(k, DEFAULT_POOL), "dense")
    now = to_datetime(request_for(store, question).now)
    ranking = [hit.id for hit in rank_classically(nearest, ClassicBlend(), now)]
    return Answer(question, ranking, ranking, None, RerankReport(), _milliseconds(nearest))


def _ask_plain(store: OpenStore, plain: PlainHybrid, question: Question, k: int) -> Answer:
    nearest, started = ask(store, question, DEPTH, "dense"), time.perf_counter()
    ranking = plain.search(question.text, nearest.pool, max(k, DEFAULT_POOL))
    milliseconds = _milliseconds(nearest) + 1000 * (time.perf_counter() - started)
    return Answer(question, ranking, ranking, None, RerankReport(), milliseconds)


def _milliseconds(results: Results) -> float:
    """Without embedding, which only the first configuration pays for: the others find it cached."""
    return 1000 * (sum(results.seconds.values()) - results.seconds["embed"])

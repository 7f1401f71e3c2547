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
from retrieval.eval.workbench import Workbench, first_stage, request_for

from rerank import RerankReport
from rerank.settings import DEFAULT_POOL
from retrieval.agent.blend import ClassicBlend, rank_classically
from retrieval.instants import to_datetime
from retrieval.pipeline.engine import Engine
from retrieval.pipeline.request import Mode
from retrieval.rank.fusion import DEPTH
from retrieval.rank.weights import Weights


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
        for engine, questions in bench.scopes(*model):
            own_weights = own_weights or engine.searcher.weights
            plain: PlainHybrid | None = None
            for question in questions:
                for one in sharing:
                    configuration = one.configuration
                    engine.searcher.weights = files.get(configuration.weights or "", own_weights)
                    if configuration.mode == PLAIN:
                        plain = plain or PlainHybrid(
                            engine.lister.memories(question.scope, None, None, 0)
                        )
                        one.answers.append(_ask_plain(engine, plain, question, k))
                    elif configuration.mode == CLASSIC:
                        one.answers.append(_ask_classic(engine, question, k))
                    else:
                        one.answers.append(_ask(engine, configuration, question, k))
    return runs


def _ask(engine: Engine, configuration: Configuration, question: Question, k: int) -> Answer:
    mode = cast(Mode, configuration.mode)
    request = request_for(engine, question, k, mode=mode, rerank=configuration.rerank or False)
    # Untimed, so that no configuration pays for the embedding that the others then find cached.
    with engine.searcher.first_stage(question.text, request):
        pass
    started = time.perf_counter()
    results = engine.searcher.search(question.text, request)
    milliseconds = 1000 * (time.perf_counter() - started)
    ranking = list(dict.fromkeys([*(hit.id for hit in results), *results.pool]))
    if results.rerank.status == "reordered":
        ranking.sort(key=lambda name: -results.rerank.scores[name])
    best = max((hit.relevance for hit in results), default=0.0)
    return Answer(question, ranking, results.pool, best, results.rerank, milliseconds)


def _ask_classic(engine: Engine, question: Question, k: int) -> Answer:
    request = request_for(engine, question, max(k, DEFAULT_POOL), mode="dense", rerank=False)
    for _ in ("untimed", "timed"):
        started = time.perf_counter()
        nearest = engine.searcher.search(question.text, request)
    ranking = [
        hit.id for hit in rank_classically(nearest, ClassicBlend(), to_datetime(request.now))
    ]
    milliseconds = 1000 * (time.perf_counter() - started)
    return Answer(question, ranking, ranking, None, RerankReport(), milliseconds)


def _ask_plain(engine: Engine, plain: PlainHybrid, question: Question, k: int) -> Answer:
    for _ in ("untimed", "timed"):
        started = time.perf_counter()
        with first_stage(engine, question, DEPTH, mode="dense") as stage:
            nearest = stage.ids(stage.pool())
    ranking = plain.search(question.text, nearest, max(k, DEFAULT_POOL))
    milliseconds = 1000 * (time.perf_counter() - started)
    return Answer(question, ranking, ranking, None, RerankReport(), milliseconds)

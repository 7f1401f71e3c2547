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
from retrieval.eval.workbench import Workbench, ask, options_for, request_for

from rerank import RerankReport
from retrieval.api import Mode
from retrieval.context.builder import Context, build_context
from retrieval.core.instants import to_datetime
from retrieval.core.results import POOL, Results
from retrieval.rank.classic import ClassicBlend, rank_classically
from retrieval.rank.weights import Weights
from retrieval.retriever import Retriever, store_of
from retrieval.search.first_stage import DEPTH


class Answer(NamedTuple):
    question: Question
    ranking: list[str]
    """The top k, then the rest of the pool."""
    pool: list[str]
    """In the first stage's order."""
    relevance: dict[str, float] | None
    """Of each of the top k. None for a baseline that has no such thing."""
    rerank: RerankReport
    milliseconds: float
    prompt: Context | None = None
    """What `context` gives at its default budget. Only for the default mode."""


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
        for retriever, questions in bench.scopes(*model):
            store = store_of(retriever)
            own_weights = own_weights or store.weights
            plain: PlainHybrid | None = None
            for question in questions:
                for one in sharing:
                    configuration = one.configuration
                    store.weights = files.get(configuration.weights or "", own_weights)
                    if configuration.mode == PLAIN:
                        plain = plain or PlainHybrid(retriever.memories(scope=question.scope))
                        answer = _ask_plain(retriever, plain, question, k)
                    elif configuration.mode == CLASSIC:
                        answer = _ask_classic(retriever, question, k)
                    else:
                        answer = _ask(retriever, configuration, question, k)
                    one.answers.append(_without_ignored(answer))
    return runs


def _without_ignored(answer: Answer) -> Answer:
    """The memories below it move up, as in BEIR's own evaluation."""
    if (ignored := answer.question.ignored) is None:
        return answer
    return answer._replace(
        ranking=[name for name in answer.ranking if name != ignored],
        relevance=answer.relevance and {n: v for n, v in answer.relevance.items() if n != ignored},
    )


def _ask(retriever: Retriever, configuration: Configuration, question: Question, k: int) -> Answer:
    mode = cast(Mode, configuration.mode)
    results = ask(retriever, question, k, mode=mode, rerank=configuration.rerank or False)
    ranking = list(dict.fromkeys([*(hit.id for hit in results), *results.pool]))
    if results.rerank.status == "reordered":
        ranking.sort(key=lambda name: -results.rerank.scores[name])
    relevance, prompt = {hit.id: hit.relevance for hit in results}, None
    if configuration.mode == "memory" and not configuration.rerank:
        prompt = build_context(retriever, question.query, options=options_for(question))
    milliseconds = _milliseconds(results)
    return Answer(question, ranking, results.pool, relevance, results.rerank, milliseconds, prompt)


def _ask_classic(retriever: Retriever, question: Question, k: int) -> Answer:
    nearest = ask(retriever, question, max(k, POOL), mode="dense")
    now = to_datetime(request_for(retriever, question).now)
    ranking = [hit.id for hit in rank_classically(nearest, ClassicBlend(), now)]
    return Answer(question, ranking, ranking, None, RerankReport(), _milliseconds(nearest))


def _ask_plain(retriever: Retriever, plain: PlainHybrid, question: Question, k: int) -> Answer:
    if question.where:
        if not (passing := retriever.memories(question.where, scope=question.scope)):
            return Answer(question, [], [], None, RerankReport(), 0.0)
        plain = PlainHybrid(passing)
    nearest, started = ask(retriever, question, DEPTH, mode="dense"), time.perf_counter()
    ranking = plain.search(question.text, nearest.pool, max(k, POOL))
    milliseconds = _milliseconds(nearest) + 1000 * (time.perf_counter() - started)
    return Answer(question, ranking, ranking, None, RerankReport(), milliseconds)


def _milliseconds(results: Results) -> float:
    """Without embedding, which only the first configuration pays for: the others find it cached."""
    return 1000 * (sum(results.seconds.values()) - results.seconds["embed"])

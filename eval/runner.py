"""Ask every question in every configuration, and record what came back."""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple, cast

from retrieval.eval.configuration import CLASSIC, LANCEDB, PLAIN, Configuration
from retrieval.eval.datasets.model import Question
from retrieval.eval.plain import LanceHybrid, PlainHybrid
from retrieval.eval.prompts import BUDGET, packed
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
    prompt: Context = Context("", [], None)
    """What `context` gives in the default mode. For any other, the top ten are packed."""


@dataclass
class Run:
    configuration: Configuration
    answers: list[Answer] = field(default_factory=list)


def run(
    bench: Workbench, configurations: Sequence[Configuration], k: int = 10, budget: int = BUDGET
) -> list[Run]:
    """Every run has the questions in the same order, so that their answers pair up."""
    runs = [Run(configuration) for configuration in configurations]
    by_model: dict[tuple[str | None, int | None], list[Run]] = defaultdict(list)
    for one in runs:
        by_model[one.configuration.embedder, one.configuration.dimensions].append(one)
    files = {
        one.weights: Weights.from_file(Path(one.weights)) for one in configurations if one.weights
    }
    for model, sharing in by_model.items():
        for retriever, questions in bench.scopes(*model):
            store = store_of(retriever)
            own_weights, hybrid = store.weights, lru_cache(4)(partial(_hybrid, retriever))
            for question in questions:
                for one in sharing:
                    configuration = one.configuration
                    store.weights = files.get(configuration.weights or "", own_weights)
                    if configuration.mode in (PLAIN, LANCEDB):
                        where = json.dumps(question.where, default=str)
                        peer = hybrid(configuration.mode, question.scope, where)
                        answer = _ask_hybrid(retriever, peer, question, k)
                    elif configuration.mode == CLASSIC:
                        answer = _ask_classic(retriever, question, k)
                    else:
                        answer = _ask(retriever, configuration, question, k)
                    if configuration.mode == "memory":
                        options = options_for(question) | {"rerank": configuration.rerank or False}
                        prompt = build_context(retriever, question.query, budget, len, options)
                    else:
                        prompt = packed(retriever, question.scope, answer.ranking, budget)
                    one.answers.append(_without_ignored(answer._replace(prompt=prompt)))
            store.weights = own_weights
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
    relevance = {hit.id: hit.relevance for hit in results}
    return Answer(
        question, ranking, results.pool, relevance, results.rerank, _milliseconds(results)
    )


def _ask_classic(retriever: Retriever, question: Question, k: int) -> Answer:
    nearest = ask(retriever, question, max(k, POOL), mode="dense")
    now = to_datetime(request_for(retriever, question).now)
    ranking = [hit.id for hit in rank_classically(nearest, ClassicBlend(), now)]
    return Answer(question, ranking, ranking, None, RerankReport(), _milliseconds(nearest))


def _hybrid(
    retriever: Retriever, mode: str, scope: str, where: str
) -> PlainHybrid | LanceHybrid | None:
    """Over the memories that pass a filter, which is given as JSON. None if there are none."""
    if not (memories := retriever.memories(json.loads(where), scope=scope)):
        return None
    store = store_of(retriever)
    if mode == LANCEDB and (encoder := store.embedder.get(store.database).encoder):
        return LanceHybrid(memories, encoder)
    return PlainHybrid(memories)


def _ask_hybrid(
    retriever: Retriever, peer: PlainHybrid | LanceHybrid | None, question: Question, k: int
) -> Answer:
    nearest, started = ask(retriever, question, DEPTH, mode="dense"), time.perf_counter()
    ranking = peer.search(question.text, nearest.pool, max(k, POOL)) if peer else []
    milliseconds = _milliseconds(nearest) + 1000 * (time.perf_counter() - started)
    return Answer(question, ranking, ranking, None, RerankReport(), milliseconds)


def _milliseconds(results: Results) -> float:
    """Without embedding, which only the first configuration pays for: the others find it cached."""
    return 1000 * (sum(results.seconds.values()) - results.seconds["embed"])

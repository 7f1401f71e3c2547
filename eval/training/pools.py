"""Collect the pools that the first stage really gives, so that the negatives are hard."""

from collections.abc import Iterable, Sequence
from functools import partial

from retrieval.eval.datasets.model import Question
from retrieval.eval.fitting.examples import assign_folds
from retrieval.eval.workbench import Workbench, request_for

from rerank import RerankSettings
from rerank.inputs import Asked
from rerank.training.pools import LabelledPool
from retrieval.api import Mode
from retrieval.query.messages import read_conversation
from retrieval.retriever import store_of
from retrieval.search.pipeline import first_stage, with_matches

_LEAST_POOLS = 16
HELD_OUT_FOLDS = 4
"""One of so many parts of each data set is held out."""

Mined = list[tuple[Question, LabelledPool]]


def mine(bench: Workbench, modes: Sequence[Mode], embedder: str | None = None) -> Mined:
    mined = []
    bench = bench.asking([question for question in bench.dataset.questions if question.evidence])
    for retriever, questions in bench.scopes(embedder):
        for question in questions:
            for mode in modes:
                request = request_for(retriever, question, mode)._replace(rerank=RerankSettings())
                store, conversation = store_of(retriever), read_conversation(question.query)
                found = with_matches(store, conversation, request, partial(first_stage, store))
                query, candidates = found.embedded.query, found.candidates
                asked = Asked(query.turn, query.earlier, mode)
                right = [candidate.id in question.evidence for candidate in candidates]
                pool = LabelledPool(bench.dataset.name, asked, candidates, right)
                mined.append((question, pool))
    return mined


def held_out_folds(asked: Sequence[tuple[str, Question]], seed: int) -> list[int]:
    """0 for each question that is held out: whole scopes, where a data set has enough."""
    if sum(bool(question.evidence) for _, question in asked) < _LEAST_POOLS:
        raise ValueError("There are too few questions with evidence to train on and to hold out.")
    return assign_folds(asked, HELD_OUT_FOLDS, seed)


def hold_out(mined: Mined, seed: int) -> tuple[Mined, Mined]:
    """What to train on, and what to judge by."""
    folds = held_out_folds([(pool.source, question) for question, pool in mined], seed)
    pairs = list(zip(mined, folds, strict=True))
    return [one for one, fold in pairs if fold], [one for one, fold in pairs if not fold]


def pools_of(mined: Iterable[tuple[Question, LabelledPool]]) -> list[LabelledPool]:
    return [pool for _, pool in mined]

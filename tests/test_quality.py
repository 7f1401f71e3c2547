"""Regression gates. Each floor is a point under what the shipped weights and checkpoint give."""

import pytest
from retrieval.eval.configuration import parse_configurations
from retrieval.eval.datasets.generated import generate
from retrieval.eval.datasets.public import load_public
from retrieval.eval.runner import run
from retrieval.eval.summary import summarise
from retrieval.eval.vector_cache import CachedEmbedder
from retrieval.eval.workbench import Workbench

from retrieval import Retriever
from retrieval.embed.base import DEFAULT_MODEL


def evaluate(dataset, cache, *specs):
    runs = run(Workbench(dataset, cache), parse_configurations(specs, None))
    return summarise(dataset, runs, 10)["runs"]


def test_the_generated_set(vector_cache):
    dense, memory = evaluate(generate("test"), vector_cache, "dense", "memory")
    assert memory["metrics"]["mrr"] >= max(0.931, 1.25 * dense["metrics"]["mrr"])
    for kind, figures in memory["categories"].items():
        assert figures["mrr"] > dense["categories"][kind]["mrr"] or figures["mrr"] == 1, kind


def test_the_two_generated_parts_share_no_text():
    fit, test = ({memory["text"] for memory in generate(part).memories} for part in ("fit", "test"))
    assert fit.isdisjoint(test)


def test_locomo(datasets, vector_cache):
    [memory] = evaluate(load_public(datasets, "locomo"), vector_cache, "memory")
    assert memory["metrics"]["hit@10"] >= 0.893


def test_locomo_ranks_alike_in_a_file_and_on_a_server(datasets, vector_cache, file, database):
    locomo, embedder = load_public(datasets, "locomo"), CachedEmbedder(DEFAULT_MODEL, vector_cache)
    in_file, on_server = (
        Retriever(locomo.memories, store=store, embedder=embedder, timezone="UTC")
        for store in (file, database)
    )
    for question in locomo.questions:
        asked = {"query": question.text, "scope": question.scope, "now": question.now}
        expected, found = in_file.search(**asked), on_server.search(**asked)
        assert found and (list(found), found.pool) == (list(expected), expected.pool)


@pytest.mark.parametrize(("mode", "least"), [("rrf", 85)])
def test_the_reranker_helps_on_locomo(datasets, vector_cache, mode, least):
    _, reranked = evaluate(load_public(datasets, "locomo"), vector_cache, mode, f"{mode},rerank")
    assert reranked["reranked"] and reranked["comparison"]["net"] >= least

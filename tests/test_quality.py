"""Regression gates. Each floor is a point under what the shipped weights and checkpoint give."""

from dataclasses import replace
from functools import cache

from retrieval.eval.configuration import parse_configurations
from retrieval.eval.datasets.public import load_public
from retrieval.eval.datasets.public.generated import generate
from retrieval.eval.prompts import judge, means
from retrieval.eval.runner import run
from retrieval.eval.summary import summarise
from retrieval.eval.vector_cache import CachedEmbedder
from retrieval.eval.workbench import Workbench

from retrieval import Retriever
from retrieval.embed.base import DEFAULT_MODEL


def evaluate(dataset, vectors, *specs):
    runs = run(Workbench(dataset, vectors), parse_configurations(specs, None))
    return summarise(dataset, runs, 10)["runs"]


def test_the_generated_set(vector_cache):
    dense, memory = evaluate(generate("test"), vector_cache, "dense", "memory")
    assert memory["metrics"]["mrr"] >= max(0.915, 1.25 * dense["metrics"]["mrr"])
    for kind, figures in memory["categories"].items():
        # The embedder alone tells types apart about as well as the cue words do.
        is_level = figures["mrr"] >= (0.84 if kind == "type" else 1)
        assert figures["mrr"] > dense["categories"][kind]["mrr"] or is_level, kind


def test_the_two_generated_parts_share_no_text():
    fit, test = ({memory["text"] for memory in generate(part).memories} for part in ("fit", "test"))
    assert fit.isdisjoint(test)


def test_locomo(datasets, vector_cache):
    [memory] = evaluate(load_public(datasets, "locomo"), vector_cache, "memory")
    assert memory["metrics"]["hit@10"] >= 0.903


def test_agents_turns(datasets, vector_cache):
    [memory] = evaluate(load_public(datasets, "agent-turns"), vector_cache, "memory")
    assert memory["metrics"]["hit@10"] >= 0.93 and memory["metrics"]["mrr"] >= 0.66


def test_the_prompt_on_whole_chats(datasets, vector_cache):
    bench = Workbench(load_public(datasets, "chat-logs"), vector_cache)
    [memory] = run(bench, parse_configurations(["memory"], None))
    figures = means(judge(one.question, one.prompt, one.ranking) for one in memory.answers)
    assert figures["answered"] >= 0.80 and figures["outdated"] <= 0.085 and figures["size"] <= 960
    assert figures["current"] >= 0.71 and figures["kept"] >= 0.82 and figures["silent"] >= 0.85


def test_locomo_ranks_alike_in_a_file_and_on_a_server(datasets, vector_cache, file, database):
    locomo, embedder = load_public(datasets, "locomo"), CachedEmbedder(DEFAULT_MODEL, vector_cache)
    embedder.embed_query = cache(embedder.embed_query)
    in_file, on_server = (
        Retriever(locomo.memories, store=store, embedder=embedder, timezone="UTC")
        for store in (file, database)
    )
    for question in locomo.questions[::4]:
        asked = {"query": question.text, "scope": question.scope, "now": question.now}
        expected, found = in_file.search(**asked), on_server.search(**asked)
        assert found and (list(found), found.pool) == (list(expected), expected.pool)


def test_the_reranker_helps_rrf_on_locomo(datasets, vector_cache):
    """A quarter of the questions is enough to see a gain of two points."""
    locomo = load_public(datasets, "locomo")
    quarter = replace(locomo, questions=locomo.questions[::4])
    before, after = evaluate(quarter, vector_cache, "rrf", "rrf,rerank")
    assert after["reranked"] and after["metrics"]["hit@10"] >= before["metrics"]["hit@10"] + 0.02

"""The prompt and the hints on agent-turns. Run with -s to print the figures."""

import gzip
import json
import zlib
from collections import Counter

import pytest
from support import ids

from retrieval import Retriever
from retrieval.context.builder import build_context


@pytest.fixture(scope="module")
def data(datasets):
    def read(name):
        with gzip.open(
            datasets / "agent-turns" / f"{name}.jsonl.gz", "rt", encoding="utf-8"
        ) as lines:
            return list(map(json.loads, lines))

    memories = read("memories")
    with Retriever(memories, scope=None, timezone="UTC") as store:
        yield store, memories, read("questions")


def asked(question):
    return [*question.get("context", ()), {"role": "user", "content": question["question"]}]


def in_top_ten(store, question, scope):
    hits = store.search(asked(question), scope=scope, now=question["now"])
    return not set(question["evidence"]).isdisjoint(ids(hits))


def test_the_prompt_holds_the_answer_as_often_as_the_top_ten_and_is_often_empty_without_one(data):
    store, _, questions = data
    counts = Counter()
    for one in questions:
        options = {"scope": one["scope"], "now": one["now"]}
        text, shown, _ = build_context(store, asked(one), options=options)
        counts["characters"] += len(text) / len(questions)
        if one["evidence"]:
            counts["in the prompt"] += not set(one["evidence"]).isdisjoint(ids(shown))
            counts["in the top 10"] += in_top_ten(store, one, one["scope"])
            counts["answerable and empty"] += not text
        else:
            counts["unanswerable and empty"] += not text
    print(dict(counts))
    assert counts["in the prompt"] >= counts["in the top 10"]
    assert counts["unanswerable and empty"] >= 9


def test_the_hints_of_a_changed_fact_hold_the_outdated_one(data):
    _, memories, questions = data
    changed = [one for one in questions if one.get("stale")]
    with Retriever(scope=None, timezone="UTC") as store:
        in_order = sorted(memories, key=lambda one: one["timestamp"])
        hints = {one["id"]: ids(store.remember(**one).related) for one in in_order}
    hinted = sum(
        any(old in hints[new] for new in q["evidence"] for old in q["stale"]) for q in changed
    )
    print(f"{hinted} of {len(changed)}")
    assert hinted >= 13 and len(changed) == 15


@pytest.mark.parametrize("percent", [50, 5])
def test_two_scopes_find_what_one_does(data, percent):
    store, memories, questions = data

    def half(one):
        is_apart = zlib.crc32(one["session"].encode()) % 100 < percent
        return one | {"scope": f"{one['scope']} {percent} {int(is_apart)}"}

    store.add_many(map(half, memories))
    answerable = [one for one in questions if one["evidence"]]
    whole = sum(in_top_ten(store, one, one["scope"]) for one in answerable)
    split = sum(
        in_top_ten(store, one, [f"{one['scope']} {percent} {n}" for n in (0, 1)])
        for one in answerable
    )
    print(f"one scope {whole}, two {split}, of {len(answerable)}")
    assert whole - split <= 0.02 * len(answerable)

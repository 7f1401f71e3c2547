"""The compiled kernel gives what its NumPy versions give, and refuses what it cannot read."""

import os
import shutil
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from support import run_python

from retrieval import kernel
from retrieval.arrays import best_rows, distinct_by, pooled
from retrieval.index.dense import products
from retrieval.index.postings import Run, find_postings, term_key
from retrieval.index.sessions import turns_around
from retrieval.rank.bm25 import sum_terms
from retrieval.rank.periods import overlapping
from retrieval.rank.tokens import token_scores

needs_kernel = pytest.mark.skipif(not kernel.IS_COMPILED, reason="The kernel is not built.")
WORDS = [f"w{number}" for number in range(12)]


def mask(chance, size):
    return None if chance.random() < 0.3 else chance.random(size) < chance.random()


def for_best_rows(chance):
    size = chance.choice([0, 1, 31, 32, 200, 3000, 60_000])
    # Few different scores make many ties.
    scores = chance.integers(-3, chance.choice([1, 5, 10**6]), size).astype(
        chance.choice(["f", "d"])
    )
    scores = np.sort(scores) if chance.random() < 0.2 else scores
    scores[chance.random(size) < 0.01] = np.nan
    count, above = chance.choice([0, 1, 7, 100, 5000]), chance.choice([0, -np.inf])
    return scores, mask(chance, size), chance.permutation(size) - 9, int(count), above


def for_distinct_by(chance):
    size = chance.integers(1, 500)
    return chance.integers(0, size, chance.integers(0, 400)), chance.permutation(size) << 33


def for_pooled(chance):
    size = chance.integers(0, 300)
    days = chance.integers(738_000, 738_001 + chance.integers(400), size) * (
        chance.random(size) < 0.8
    )
    return (
        days.astype("i"),
        chance.normal(size=size).astype("f"),
        1 << chance.integers(0, 10, size, "H"),
    )


def for_turns_around(chance):
    size = chance.integers(1, 99)
    links = chance.integers(0, size, (2, size))
    return *links, mask(chance, size), chance.integers(0, size, chance.integers(0, 40))


def for_overlapping(chance):
    starts = chance.integers(-50, 50, chance.choice([0, 5, 1024, 2500])) << 40
    limits = chance.integers(-50, 50, (chance.integers(0, 4), 3)) << 40
    return (
        starts,
        starts + (chance.integers(0, 9, len(starts)) << 40),
        [*map(tuple, limits.tolist())],
    )


def for_find_postings(chance):
    runs, size = [], 0
    for count in chance.integers(1, 30, chance.integers(0, 4)).tolist():
        texts = [chance.choice(WORDS[:-1], chance.integers(0, 9)).tolist() for _ in range(count)]
        runs.append((size, Run.of(texts)))
        size += count
    owners = (chance.random(size) < 0.6).cumsum(dtype=np.int32) if chance.random() < 0.6 else None
    keys = list(map(term_key, chance.permutation(WORDS)[: chance.integers(0, 6)]))
    return runs, keys, owners, mask(chance, size + 1)


def for_sum_terms(chance):
    size = chance.choice([1, 50, 60_000])
    having = [np.flatnonzero(chance.random(size) < 0.3) for _ in range(chance.integers(0, 5))]
    rows = np.concatenate([np.empty(0, np.intp), *having])
    frequencies, lengths = (chance.integers(1, 99, n).astype("f") for n in (len(rows), size))
    weights, bits = chance.random(len(having)).tolist(), [4, 0, 1, 512][: len(having)]
    return list(map(len, having)), rows, frequencies, weights, bits, lengths, 0.02, 0.54


def for_products(chance):
    width = chance.choice([1, 13, 32, 100, 384])
    matrix = (chance.normal(size=(50, width)) / 20).astype(chance.choice(["e", "f"]))
    return matrix, chance.integers(0, 50, chance.choice([0, 3, 600])), matrix[0].astype("f")


def for_token_scores(chance):
    width, count = chance.choice([5, 13, 96, 384]), chance.choice([1, 9, 16, 17, 48])
    vectors = chance.normal(size=(count, width)).astype("f")
    # The largest sum that there can be.
    vectors[0] = 1
    size = -(-width // 8)
    bits = [chance.bytes(size * tokens) for tokens in chance.integers(0, 9, 25)]
    return [*bits, None, b"\xff" * size, bytes(size + 1)], vectors, chance.random(count)


CASES = {
    best_rows: for_best_rows,
    distinct_by: for_distinct_by,
    pooled: for_pooled,
    turns_around: for_turns_around,
    overlapping: for_overlapping,
    find_postings: for_find_postings,
    sum_terms: for_sum_terms,
    products: for_products,
    token_scores: for_token_scores,
}


def test_every_loop_has_cases():
    assert {loop.__name__ for loop in CASES} == kernel.NUMPY_VERSIONS.keys()


def test_the_kernel_is_built_where_there_is_a_compiler():
    has_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    if not (os.environ.get("CI") and shutil.which("cc") and has_headers):
        pytest.skip("The kernel is optional, except in CI on a machine that can build it.")
    assert kernel.IS_COMPILED


@needs_kernel
@pytest.mark.parametrize("loop", CASES, ids=lambda loop: loop.__name__)
def test_a_loop_gives_what_its_numpy_version_gives(loop):
    oracle = kernel.NUMPY_VERSIONS[loop.__name__]
    assert loop is not oracle
    for seed in range(120):
        arguments = CASES[loop](np.random.default_rng(seed))
        results = (one(*arguments) for one in (loop, oracle))
        parts = (one if isinstance(one, tuple) else [one] for one in results)
        for found, expected in zip(*parts, strict=True):
            found, expected = np.asarray(found), np.asarray(expected)
            np.testing.assert_allclose(found, expected, 1e-6, 1e-6, err_msg=str(seed), strict=True)


ROWS, FLOATS = np.arange(4), np.ones(4, np.float32)


@needs_kernel
@pytest.mark.parametrize(
    ("loop", "arguments", "error"),
    [
        (best_rows, (FLOATS, None, ROWS), TypeError),
        (best_rows, (ROWS, None, ROWS, 2, 0), TypeError),
        (best_rows, (FLOATS, ROWS[:3] > 0, ROWS, 2, 0), ValueError),
        (best_rows, (FLOATS[::2], None, ROWS[:2], 2, 0), ValueError),
        (best_rows, (FLOATS, None, ROWS, -1, 0), ValueError),
        (distinct_by, (ROWS + 1, ROWS), IndexError),
        (distinct_by, (ROWS - 1, ROWS), IndexError),
        (pooled, (ROWS.astype("i"), FLOATS[:3], ROWS.astype("H")), ValueError),
        (overlapping, (ROWS, ROWS[:3], []), ValueError),
        (overlapping, (ROWS, ROWS, [(1, 2)]), TypeError),
        (turns_around, (ROWS, ROWS + 1, None, ROWS), IndexError),
        (find_postings, ([(0, "run")], [1], None, None), TypeError),
        (find_postings, ([(4, Run.of([["a"]]))], [term_key("a")], None, ROWS > 0), IndexError),
        (sum_terms, ([5], ROWS, FLOATS, [1], [1], FLOATS, 1, 1), ValueError),
        (sum_terms, ([4], ROWS + 1, FLOATS, [1], [1], FLOATS, 1, 1), IndexError),
        (products, (FLOATS[None], ROWS, FLOATS), IndexError),
        (products, (FLOATS[None], ROWS[:1], FLOATS[:3]), ValueError),
        (token_scores, (["text"], FLOATS[None], np.ones(1)), TypeError),
        (token_scores, ([b"a"], FLOATS[None], np.ones(2)), ValueError),
    ],
)
def test_a_loop_refuses_arguments_that_it_cannot_read(loop, arguments, error):
    with pytest.raises(error):
        loop(*arguments)


@needs_kernel
def test_searches_rank_alike_with_and_without_the_kernel():
    program = """
        if sys.argv[1] == "without":
            sys.modules["retrieval._kernel"] = None
        from stores import open_store
        from retrieval import kernel
        from retrieval.index import scope
        assert kernel.IS_COMPILED == (sys.argv[1] == "with")
        scope.LARGE = 300
        store = open_store(None)
        for name, size in (("small", 100), ("large", 400)):
            words = lambda n: [f"w{n * at % 97}" for at in range(1, 500 if n % 40 == 1 else 7)]
            notes = ({"id": str(n), "text": " ".join(words(n)) + f" n{n}"} for n in range(size))
            store.add_many((one | {"timestamp": "2026-01-01"} for one in notes), scope=name)
            store.search("w1", scope=name)
            store.delete("7", scope=name)
        for scopes in ("small", "large", ["small", "large"]):
            for mode in ("memory", "lexical"):
                hits = store.search("w3 w14 n22", scope=scopes, mode=mode, now="2026-02-01")
                print(*(hit.score for hit in hits))
    """
    scores = [run_python(program, way).stdout.split() for way in ("with", "without")]
    assert len(scores[0]) == 60
    np.testing.assert_allclose(*np.array(scores, float), atol=1e-4)

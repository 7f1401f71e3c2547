"""The array routines of a search give what plain loops give."""

import numpy as np
import pytest

from retrieval.core.arrays import appended, best_first
from retrieval.core.instants import NEVER
from retrieval.index.dense import hamming_distances, products, widen
from retrieval.index.postings import Postings, Run, find
from retrieval.rank.periods import speaks_of, within
from retrieval.rank.signals.context import _by_day
from retrieval.rank.token_matching import token_scores

WORDS = [f"w{number}" for number in range(12)]


@pytest.fixture
def chances():
    return [np.random.default_rng(seed) for seed in range(40)]


def test_the_best_come_first_and_ties_go_to_the_lower_key(chances):
    for chance in chances:
        size, count = chance.choice([0, 1, 31, 200, 3000]), int(chance.choice([1, 7, 100, 5000]))
        scores = chance.integers(-3, chance.choice([1, 5, 10**6]), size).astype("f")
        ties, mask = chance.permutation(size) - 9, chance.random(size) < chance.random()
        ordered = sorted(range(size), key=lambda at: (-scores[at], ties[at]))
        assert best_first(scores, ties, count).tolist() == ordered[:count]
        for among in (mask, chance.permutation(np.flatnonzero(mask))):
            found = best_first(scores, ties, count, among).tolist()
            assert found == [at for at in ordered if mask[at]][:count]


def test_appending_changes_no_earlier_array_and_seldom_copies():
    arrays = [np.empty(0, int)]
    for number in range(1000):
        arrays.append(appended(arrays[-1], number, 1))
    assert all(one.tolist() == list(range(at)) for at, one in enumerate(arrays))
    assert len({id(one.base) for one in arrays}) < 40


def test_a_day_pools_its_candidates_and_the_undated_stand_alone(chances):
    for chance in chances:
        size = chance.integers(1, 60)
        days = chance.integers(738_000, 738_020, size, "i") * (chance.random(size) < 0.8)
        match, terms = chance.normal(size=size).astype("f"), 1 << chance.integers(0, 10, size, "H")
        for at, (best, union) in enumerate(zip(*_by_day(days, match, terms), strict=True)):
            group = np.flatnonzero(days == days[at]) if days[at] else [at]
            assert (best, union) == (max(match[group]), sum(set(terms[group].tolist())))


def test_periods_hold_their_start_and_not_their_end(chances):
    for chance in chances:
        starts = chance.integers(-50, 50, chance.choice([0, 5, 300]))
        ends = starts + chance.integers(1, 40, len(starts))
        starts[::3] = ends[::3] = NEVER
        periods = [
            (n, n + n % 7 + 1) for n in chance.integers(-50, 50, chance.integers(4)).tolist()
        ]
        inside = [any(a <= time < b for a, b in periods) for time in starts]
        spoken_of = [
            any(start < b and end > a and end - start <= 8 * (b - a) for a, b in periods)
            for start, end in zip(starts, ends, strict=True)
        ]
        assert within(starts, periods).tolist() == inside
        assert speaks_of(starts, ends, periods).tolist() == spoken_of


def test_postings_are_found_however_their_runs_were_joined(chances):
    for chance in chances:
        postings, texts = Postings(), []
        for count in chance.choice([1, 30, 400], chance.integers(0, 5)).tolist():
            new = [chance.choice(WORDS[:-1], chance.integers(0, 9)).tolist() for _ in range(count)]
            postings, texts = postings.extended(Run.of(new), len(texts)), texts + new
        terms = chance.permutation(WORDS)[: chance.integers(0, 6)].tolist()
        assert list(zip(*find(postings.runs(), terms)[:3], strict=True)) == [
            (number, at, text.count(term))
            for number, term in enumerate(terms)
            for at, text in enumerate(texts)
            if term in text
        ]


@pytest.mark.parametrize("width", [1, 13, 32, 100, 384])
def test_equal_vectors_have_equal_products_wherever_they_stand(chances, width):
    halves = np.tile(chances[0].normal(size=(7, width)).astype("e"), (9, 1))
    found = products(widen(halves), vector := halves[0].astype("f"))
    np.testing.assert_allclose(found, halves.astype(float) @ vector, 1e-4, 1e-4)
    assert found.tolist() == found[:7].tolist() * 9


@pytest.mark.parametrize("width", [1, 2, 12, 48, 64, 97])
def test_hamming_distances_count_the_bits_that_differ(chances, width):
    codes, others = (chances[0].integers(0, 256, (count, width), "B") for count in (5, 70))
    expected = np.unpackbits(codes[:, None] ^ others, axis=2).sum(axis=2)
    assert hamming_distances(codes, others).tolist() == expected.tolist()


@pytest.mark.parametrize("dimensions", [45, 96, 384, 1024])
def test_token_scores_are_close_to_those_of_the_unrounded_query(chances, dimensions):
    for chance in chances[:5]:
        vectors = chance.normal(size=(chance.choice([1, 9, 48]), dimensions)).astype("f")
        weights = chance.random(len(vectors))
        passages = [chance.normal(size=(n, dimensions)) for n in chance.integers(1, 9, 20)]
        passages += [passages[0], vectors]
        data = [np.packbits(one > 0, axis=1).tobytes() for one in passages]
        found = token_scores(data, vectors, weights, hamming_distances)
        best = [(np.sign(one) @ vectors.T / abs(vectors).sum(axis=1)).max(0) for one in passages]
        expected = np.average(best, axis=1, weights=weights)
        np.testing.assert_allclose(found, expected, atol=0.5 / dimensions**0.5)
        assert found[0] == found[-2]

import operator
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import MODES, NOW, WordEmbedder, ids, texts

from retrieval import Retriever, UnknownMemoryError
from retrieval.retriever import store_of
from retrieval.store.reader import ScopeReader

BILLING = ["the bill is overdue", "a payment is outstanding", "ask finance about the charge"]


@pytest.fixture(scope="module")
def crowded():
    common = {
        "metadata": {"team": "a"},
        "type": "episodic",
        "timestamp": "2026-01-01",
        "importance": 0.1,
    }
    rare = {
        "metadata": {"team": "b"},
        "type": "semantic",
        "timestamp": "2026-05-01",
        "importance": 0.9,
    }
    notes = [{"text": f"invoice reminder {number}", **common} for number in range(500)]
    return Retriever([*notes, *({"text": text, **rare} for text in BILLING)])


@pytest.mark.parametrize("mode", ["memory", "rrf", "dense"])
@pytest.mark.parametrize(
    "where",
    [
        {"metadata.team": "b"},
        {"type": "semantic"},
        {"timestamp": {"$gte": "2026-05-01"}},
        {"importance": {"$gt": 0.5}},
    ],
)
def test_a_filter_applies_before_candidates_are_chosen(crowded, where, mode):
    assert set(texts(crowded.search("invoice reminder", 3, where=where, mode=mode))) == set(BILLING)


def test_no_call_crosses_a_scope(store):
    secret = store.add("locker code is 5531", scope="team1")
    store.add("lunch is at noon", scope="team10")
    for mode in MODES:
        assert secret not in store.search("locker code", scope="team10", mode=mode).pool
    assert texts(store.memories(scope="team10")) == ["lunch is at noon"]
    assert (store.get(secret, scope="team10"), store.delete(secret, scope="team10")) == (None, 0)
    for call in (store.history, lambda *a, **k: store.explain("locker", *a, **k), store.update):
        with pytest.raises(UnknownMemoryError):
            call(secret, scope="team10")
    assert store.scopes() == ["team1", "team10"]
    assert (store.erase("team10"), store.scopes()) == (1, ["team1"])


def test_one_scope_never_moves_the_scores_of_another(store):
    store.add_many(["red kettle", "blue kettle on the stove", "stove"], scope="a")
    before = [store.search("kettle stove", scope="a", mode=mode, now=NOW) for mode in MODES]
    store.add_many([f"kettle {number}" for number in range(40)], scope="b")
    assert [store.search("kettle stove", scope="a", mode=mode, now=NOW) for mode in MODES] == before


def test_a_scope_made_again_matches_no_stale_index(shared):
    one, other = (Retriever(store=shared, embedder=False) for _ in range(2))
    one.add("old secret")
    assert texts(other.search("secret")) == ["old secret"]
    one.erase("default")
    one.add("new secret")
    assert texts(other.search("secret")) == ["new secret"]


def test_scope_none_makes_every_call_name_one():
    store = Retriever(scope=None, embedder=False)
    for call in (lambda: store.add("x"), lambda: store.search("x"), store.count, store.memories):
        with pytest.raises(ValueError, match="scope="):
            call()
    store.add_many([{"text": "x", "scope": "a"}])
    assert store.count(scope="a") == 1
    with pytest.raises(ValueError, match="its scope is 'a'"):
        store.add_many([{"text": "x", "scope": "a"}], scope="b")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scope": ""}, "blank"),
        ({"where": {"tpye": "semantic"}}, "Did you mean 'type'"),
        ({"where": {"importance": {"$gte_": 1}}}, r"\$gte"),
        ({"where": {"type": {"$in": "semantic"}}}, "needs a list"),
        ({"where": {"importance": "high"}}, "number"),
        ({"k": 0}, "at least 1"),
        ({"k": -1}, "at least 1"),
        ({"k": 2.5}, "integer"),
        ({"mode": "hybrid"}, "unknown"),
        ({"min_relevance": 2}, "from 0 to 1"),
        ({"timezone": "Mars/Olympus"}, "IANA"),
    ],
)
def test_bad_options_raise_even_on_an_empty_store(store, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        store.search("x", **options)


def test_a_date_means_its_whole_day(store):
    times = ["2026-03-01T23:59:59", "2026-03-02T00:00", "2026-03-02T23:59:59.9", "2026-03-03", None]
    store.add_many({"text": "x", "id": str(at), "timestamp": one} for at, one in enumerate(times))
    wanted = {"$eq": "12", "$ne": "034", "$gt": "3", "$gte": "123", "$lt": "0", "$lte": "012"}
    for name, expected in wanted.items():
        assert "".join(ids(store.memories({"timestamp": {name: "2026-03-02"}}))) == expected
    assert ids(store.memories({"timestamp": None})) == ["4"]


VALUES = st.sampled_from([None, True, False, 0, 1, 1.5, 2**60, 2**60 + 1, "1", "a", "b"])
BOUNDS = VALUES.filter(lambda value: value is not None and not isinstance(value, bool))
TESTS = st.one_of(
    st.tuples(st.sampled_from(["$eq", "$ne"]), VALUES),
    st.tuples(st.sampled_from(["$in", "$nin"]), st.lists(VALUES, max_size=3)),
    st.tuples(st.sampled_from(["$gt", "$gte", "$lt", "$lte"]), BOUNDS),
)
FILTERS = st.recursive(
    st.builds(lambda key, test: {f"metadata.{key}": dict([test])}, st.sampled_from("xy"), TESTS),
    lambda inner: st.dictionaries(
        st.sampled_from(["$and", "$or"]), st.lists(inner, max_size=3), min_size=1
    ),
    max_leaves=4,
)


def kind(value):
    return float if type(value) is int else type(value)


def passes(metadata, where):
    def one(key, test):
        if key in ("$and", "$or"):
            return (all if key == "$and" else any)(passes(metadata, part) for part in test)
        value, [(name, wanted)] = metadata.get(key[-1]), test.items()
        if name in ("$gt", "$gte", "$lt", "$lte"):
            compare = getattr(operator, name[1:].replace("te", "e"))
            return kind(value) == kind(wanted) and compare(value, wanted)
        listed = wanted if name in ("$in", "$nin") else [wanted]
        return any(kind(value) == kind(v) and value == v for v in listed) == (
            name in ("$eq", "$in")
        )

    return all(one(key, test) for key, test in where.items())


@given(st.lists(st.dictionaries(st.sampled_from("xy"), VALUES), min_size=2, max_size=10), FILTERS)
def test_filters_agree_with_a_plain_model(metadatas, where):
    store = Retriever(embedder=WordEmbedder())
    items = [{"text": "x", "id": str(at), "metadata": one} for at, one in enumerate(metadatas)]
    store.add_many(items[:-1])
    store.count(where)
    store.add_many(items[-1:])
    expected = [item["id"] for item in items if passes(item["metadata"], where)]
    assert ids(store.memories(where)) == sorted(ids(store.search("x", where=where))) == expected


@pytest.mark.parametrize("field", ["tags", "metadata.tags"])
def test_a_list_is_filtered_by_its_elements(store, field):
    lists = {"a": ["x", "y"], "b": ["y"], "c": []}
    store.add_many(
        {"id": k, "text": "t", "tags": v, "metadata": {"tags": v}} for k, v in lists.items()
    )
    store.count({field: {"$contains": "x"}})
    store.add_many([{"id": "d", "text": "t", "tags": ["z", "x"], "metadata": {"tags": ["z", "x"]}}])
    for test, expected in [
        ({"$contains": "x"}, "ad"),
        ({"$all": ["y", "x"]}, "a"),
        ({"$in": ["x"]}, "ad"),
        ({"$in": ["z", "y", "w"]}, "abd"),
        ({"$nin": ["x"]}, "bc"),
        ({"$eq": ["y"]}, "b"),
        ({"$eq": []}, "c"),
        ({"$ne": ["x", "y"]}, "bcd"),
    ]:
        assert "".join(ids(store.memories({field: test}))) == expected, test


def test_elements_keep_their_types_and_a_whole_list_is_still_found_by_in(store):
    values = [[1, "a"], [True], [{"k": 1}], [[1]], 1]
    store.add_many(
        {"id": str(at), "text": "t", "metadata": {"v": v}} for at, v in enumerate(values)
    )
    for wanted, expected in [(1, "04"), (True, "1"), ({"k": 1}, "2"), ([1], "3"), ([1, "a"], "0")]:
        assert "".join(ids(store.memories({"metadata.v": {"$in": [wanted]}}))) == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"tags": "x"}, r"\$contains"),
        ({"tags": {"$contains": 5}}, "must be a string"),
        ({"tags": {"$all": "x"}}, "needs a list"),
        ({"tags": {"$gt": "x"}}, "no order"),
        ({"speaker": {"$contains": "x"}}, "is for text, tags"),
        ({"text": {"$all": ["x"]}}, "is for tags"),
        ({"text": {"$contains": 4111}}, "must be a string"),
        ({"pinned": 1}, "True or False"),
    ],
)
def test_a_filter_that_could_never_mean_what_it_says_raises(where, message):
    with pytest.raises(TypeError, match=message):
        Retriever(embedder=False).count(where)


def test_many_filter_keys_are_each_read_once_while_they_fit(monkeypatch):
    keys = [f"k{number}" for number in range(40)]
    store = Retriever([{"text": "t", "metadata": dict.fromkeys(keys, 1)}], embedder=False)
    reads, values = [], ScopeReader.values
    monkeypatch.setattr(ScopeReader, "values", lambda *given: reads.append(1) or values(*given))
    assert [store.count({f"metadata.{key}": 1}) for key in keys * 3] == [1] * 120
    assert len(reads) == 40
    filters = store_of(store).indexes.peek("default").filters
    filters.room = filters.nbytes // 4
    assert store.count({"metadata.other": None}) == 1 and 0 < filters.nbytes <= filters.room


def test_a_column_of_lists_counts_what_it_really_takes():
    lists = ([f"label {n} {m}" for m in range(30)] + [{"n": [n]}] for n in range(500))
    store = Retriever([{"text": "t", "metadata": {"l": one}} for one in lists], embedder=False)
    store.count({"speaker": None})
    tracemalloc.start()
    try:
        store.count({"metadata.l": {"$ne": 0}})
        taken = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 0.9 < store_of(store).indexes.peek("default").filters.nbytes / taken < 1.5


def having(substring):
    return {"text": {"$contains": substring}}


def test_a_substring_is_found_whatever_its_case_and_follows_every_write(store):
    said = {"a": "Card x4111y", "b": "Große STRASSE", "c": "ΟΔΟΣ 50%_", "d": "card 4 111"}
    store.add_many({"id": name, "text": text} for name, text in said.items())
    wanted = {"4111": "a", "CARD": "ad", "grosse straße": "b", "οδος": "c", "%_": "c", ".": ""}
    for substring, expected in wanted.items():
        where = having(substring)
        assert "".join(ids(store.memories(where))) == expected
        assert "".join(sorted(ids(store.search("card", where=where)))) == expected
        assert store.count(where) == len(expected)
    store.update("a", text="Card removed")
    store.add("Now 4111 again", id="e", expires_at="2020-01-01")
    assert ids(store.memories(having("4111"))) == ["e"]
    assert store.delete_where({"$or": [having("4111"), having("STRAßE")]}) == 2
    assert ids(store.memories()) == ["a", "c", "d"]


def test_a_blank_substring_or_too_many_are_refused(store):
    store.add("a note")
    for where in (having(""), having(" \n"), {"$or": [having(str(n)) for n in range(33)]}):
        with pytest.raises(ValueError, match=r"blank|32 substrings"):
            store.delete_where(where)
    assert store.count() == 1


def test_substring_filters_keep_no_text_and_do_not_pile_up():
    store = Retriever([f"{n} {'word ' * 4000}" for n in range(20)], embedder=False)
    for number in range(100):
        store.count(having(str(number)))
    assert store_of(store).indexes.peek("default").filters.nbytes < 150_000

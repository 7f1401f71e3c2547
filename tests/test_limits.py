import pytest

from retrieval import Retriever


def nested(depth, wrap):
    value = {"text": "x"}
    for _ in range(depth):
        value = wrap(value)
    return value


@pytest.mark.parametrize(
    ("call", "limit"),
    [
        (lambda store, n: store.add("x" * n), 10_000_000),
        (lambda store, n: store.add("x", id="x" * n), 512),
        (lambda store, n: store.add("x", metadata={"k": "x" * (n - len('{"k":""}'))}), 1_000_000),
        (lambda store, n: store.add("x", metadata=nested(n - 1, lambda inner: {"k": inner})), 32),
        (lambda store, n: store.search("x" * n), 200_000),
        (lambda store, n: store.search("x", n), 10_000),
        (lambda store, n: store.count({"id": {"$in": ["x"] * (n - 1)}}), 100_000),
        (lambda store, n: store.count(nested(n, lambda inner: {"$and": [inner]})), 32),
    ],
)
def test_a_limit_holds_exactly_and_is_named(call, limit):
    store = Retriever(["x"], embedder=False)
    with pytest.raises(ValueError, match=f"{limit:,}"):
        call(store, limit + 1)
    assert store.count() == 1
    call(store, limit)

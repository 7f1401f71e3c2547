"""Tags, the pin and token data, through every way in and out of a store."""

import pytest
from stores import TokenEmbedder, open_store, stored_tokens
from support import WordEmbedder, sql

from retrieval import Memory
from retrieval.admin.copy import copy_store
from retrieval.formats import export_file, import_file
from retrieval.retriever import store_of

LONG = " ".join(f"Sentence number {n} of a long document." for n in range(100))


def test_tags_and_the_pin_are_kept_changed_and_cleared(store):
    store.add_many(
        [
            Memory("one", id="a", tags=["x", "é", "x"], pinned=True),
            {"text": "two", "id": "b", "tags": "a, b"},
        ]
    )
    assert [(one.tags, one.pinned) for one in store.memories()] == [
        (("x", "é"), True),
        (("a, b",), False),
    ]
    assert (store.update("a", text="changed").tags, store.get("a").pinned) == (("x", "é"), True)
    assert store.update("b", tags={"z", "y"}).tags == ("y", "z")
    cleared = store.update("a", tags=None, pinned=None)
    assert (cleared.tags, cleared.pinned) == ((), False)


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"tags": ["x", 7]}, TypeError, "a tag must be a string"),
        ({"tags": {"x": 1}}, TypeError, "list of strings"),
        ({"tags": [" "]}, ValueError, "blank"),
        ({"tags": "x" * 513}, ValueError, "limit is 512"),
        ({"tags": list(map(str, range(1001)))}, ValueError, "limit is 1,000"),
        ({"pinned": "no"}, TypeError, "True or False"),
    ],
)
def test_a_bad_tag_or_pin_is_refused_without_quoting_the_text(fields, error, message):
    with pytest.raises(error, match=message) as raised:
        open_store(None).add_many([{"text": "a secret", **fields}])
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_an_export_keeps_tags_apart_from_metadata(tmp_path, name):
    store, copy = open_store(None), open_store(None)
    store.add("one", tags=["a, b", "=c"], pinned=True)
    store.add("two", tags="x", metadata={"tags": ["other"], "pinned": True})
    store.add("three", metadata={"tags": ["only here"]})
    export_file(store, tmp_path / name)
    import_file(copy, tmp_path / name)
    assert copy.memories() == store.memories()


def test_a_column_can_be_named_as_the_tags(load):
    [one], summary = load(
        "text,Labels\nmilk,a; b\nbread,[1]\n", "in.csv", columns={"tags": "Labels"}
    )
    assert (one.tags, one.metadata, sum(summary.skipped.values())) == (("a", "b"), {}, 1)


def test_token_data_follows_the_wording_of_each_passage(location):
    store = open_store(location, embedder=(embedder := TokenEmbedder()))
    store.add(LONG, id="a", speaker="Ann")
    assert len(embedder.embedded) > 1
    assert stored_tokens(store, "a") == (tokens := list(map(embedder.tokens_of, embedder.embedded)))
    store.update("a", tags="later")
    assert stored_tokens(store, "a") == tokens
    store.update("a", text="short")
    assert stored_tokens(store, "a") == [embedder.tokens_of("Ann: short")]


def test_token_data_is_copied_and_follows_the_embedder(shared):
    source = open_store(None)
    source.add(LONG, id="a", tags="x", pinned=True, session="s")
    copy_store(store_of(source), shared)
    store = open_store(shared)
    assert store.memories() == source.memories()
    assert stored_tokens(store, "a") == (tokens := stored_tokens(source, "a"))
    store.reembed(same := TokenEmbedder(), dimensions=12)
    assert (stored_tokens(store, "a"), same.embedded) == (tokens, [])
    store.reembed(other := TokenEmbedder(salt="other"))
    assert stored_tokens(store, "a") == list(map(other.tokens_of, other.embedded))
    assert sql(shared, "SELECT count(*) FROM tokens") == [(len(tokens),)]
    store.reembed(WordEmbedder(salt="no tokens"))
    assert sql(shared, "SELECT count(*) FROM tokens") == [(0,)]

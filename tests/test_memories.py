import random
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from support import MODES, NOW, WordEmbedder, ids, texts

from retrieval import EmbedderError, Memory, Retriever, StoreError, UnknownMemoryError

FIELDS = {
    "id": "m1",
    "timestamp": datetime(2026, 1, 5, 9, tzinfo=UTC),
    "speaker": "Dana",
    "session": "chat",
    "type": "semantic",
    "importance": 0.0,
    "metadata": {"src": "calendar", "n": [1, 2.5, None, True]},
    "expires_at": datetime(2999, 1, 1, tzinfo=UTC),
}


def given_fields(memory):
    return {name: getattr(memory, name) for name in FIELDS}


def test_every_field_comes_back(store):
    store.add("  two\r\nlines\t", **FIELDS)
    memory = store.get("m1")
    assert (memory.text, memory.scope, given_fields(memory)) == (
        "  two\r\nlines\t",
        "default",
        FIELDS,
    )
    assert store.search("lines")[0].memory == memory
    assert store.get("absent") is None


def test_a_memory_can_be_added_again_elsewhere(store):
    store.add("note", **FIELDS)
    assert Retriever([store.get("m1")], embedder=False).memories() == store.memories()


def test_an_omitted_time_is_one_now_and_none_is_unknown(store):
    before = datetime.now(UTC)
    store.add_many(["a", {"text": "b"}, {"text": "c", "timestamp": None}])
    first, second, third = (memory.timestamp for memory in store.memories())
    assert before <= first == second <= datetime.now(UTC)
    assert third is None


def test_loading_a_corpus_again_adds_and_embeds_nothing(shared):
    corpus = [
        *({"text": "watered the fern", "timestamp": day} for day in ("2026-01-01", "2026-01-02")),
        *("limit is 20", "limit is 200", "ok", "ok"),
    ]
    with Retriever(corpus, store=shared, embedder=WordEmbedder()) as first:
        stored = first.memories()
    embedder = WordEmbedder()
    with Retriever(corpus, store=shared, embedder=embedder) as second:
        assert second.memories() == stored
    assert (len(stored), stored[-1].timestamp, embedder.embedded) == (6, None, [])


@pytest.mark.parametrize("lone", ["memory.db", Path("memory.db")])
def test_a_lone_string_points_to_store(lone):
    with pytest.raises(TypeError, match="store="):
        Retriever(lone)


def test_an_existing_id_is_replaced_in_its_place(store):
    store.add("old", **FIELDS)
    store.add("other")
    store.add("new", id="m1")
    assert texts(store.memories()) == ["new", "other"]
    assert store.get("m1").speaker is None


def test_update_changes_only_what_it_names(store):
    store.add("standup is in room Juniper", **FIELDS)
    assert ids(store.search("Juniper", mode="lexical")) == ["m1"]
    assert given_fields(store.update("m1", text="standup is in room Maple")) == FIELDS
    assert store.search("Juniper", mode="lexical") == []
    assert ids(store.search("Maple", mode="lexical")) == ["m1"]
    cleared = store.update("m1", speaker=None, metadata={"other": 1})
    assert (cleared.speaker, cleared.metadata, cleared.importance) == (None, {"other": 1}, 0.0)
    with pytest.raises(UnknownMemoryError, match="nope"):
        store.update("nope", text="x")


def test_listing_is_in_insertion_order(store):
    store.add_many({"text": f"n{at}", "importance": at / 10} for at in range(6))
    store.update(store.memories()[1].id, text="n1 again")
    assert texts(store.memories(limit=2, offset=1)) == ["n1 again", "n2"]
    assert texts(store.memories({"importance": {"$gt": 0}}, 2, 0)) == ["n1 again", "n2"]
    assert (store.count(), store.count({"importance": {"$gte": 0.4}})) == (6, 2)


def test_delete_takes_a_string_as_one_id(store):
    store.add_many({"text": name, "id": name} for name in ("a", "b", "c", "abc"))
    assert store.delete([]) == 0
    assert store.delete("abc") == 1
    assert store.delete(["abc", "unknown"]) == 0
    assert ids(store.memories()) == ["a", "b", "c"]


class FailsOnPoison(WordEmbedder):
    def embed_documents(self, texts):
        if any("poison" in text for text in texts):
            raise RuntimeError("out of tokens")
        return super().embed_documents(texts)


def test_a_failed_batch_changes_nothing_and_names_the_item(location):
    store = Retriever(store=location, embedder=FailsOnPoison())
    store.add("kept", id="a")
    with pytest.raises(EmbedderError, match=r"item 1; nothing.*out of tokens"):
        store.add_many([{"text": "changed", "id": "a"}, "poison", "third"])
    with pytest.raises(ValueError, match=r"item 2: importance"):
        store.add_many(["first", "second", {"text": "third", "importance": 7}])
    with pytest.raises(UnknownMemoryError, match="ghost"):
        store.add_many(["first", {"text": "second", "supersedes": "ghost"}])
    assert texts(store.memories()) == texts(store.search("first")) == ["kept"]


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"text": " "}, ValueError, "blank"),
        ({"text": 5}, TypeError, "string"),
        ({"type": "sematic"}, ValueError, "Did you mean 'semantic'"),
        ({"importance": float("nan")}, ValueError, "from 0 to 1"),
        ({"timestamp": "last Tuesday"}, ValueError, "ISO 8601"),
        ({"metadata": {"a": {1, 2}}}, TypeError, "metadata.a"),
        ({"speeker": "Dana"}, TypeError, "Did you mean 'speaker'"),
        ({"access_count": 3}, TypeError, "read-only"),
    ],
)
def test_bad_fields_are_named(store, fields, error, message):
    with pytest.raises(error, match=message):
        store.add(**{"text": "fine"} | fields)


def test_estimates_are_kept_apart_from_given_values(store):
    store.add_many(
        [
            "To reset the router, hold the button, then wait a minute.",
            "We went to the coast and saw seals.",
            Memory("Dana is allergic to peanuts.", type="episodic", importance=0.2),
            "ok thanks",
        ]
    )
    steps, event, fact, thanks = store.memories()
    assert [one.estimated_type for one in store.memories()[:3]] == [
        "procedural",
        "episodic",
        "semantic",
    ]
    assert (steps.type, steps.importance, fact.type, fact.importance) == (
        None,
        None,
        "episodic",
        0.2,
    )
    assert fact.estimated_importance > event.estimated_importance > thanks.estimated_importance
    assert store.count({"type": "procedural"}) == 0


def test_a_closed_or_read_only_store_says_so(shared):
    with Retriever(["note"], store=shared, embedder=False) as store:
        pass
    store.close()
    with pytest.raises(StoreError, match="closed"):
        store.count()
    with Retriever(store=shared, read_only=True) as reader:
        assert texts(reader.search("note")) == ["note"]
        with pytest.raises(StoreError, match="read_only"):
            reader.add("more")


def rankings(store):
    return [
        [
            (hit.id, pytest.approx(hit.score, abs=1e-5))
            for hit in store.search(query, 15, mode=mode, now=NOW)
        ]
        for query in ("w1 w2", "what did Ann say of w3 yesterday", "latest w4", "yesterday")
        for mode in MODES
    ]


@pytest.mark.parametrize("seed", range(3))
def test_a_long_history_ranks_like_a_fresh_store(shared, seed):
    chance, embedder = random.Random(seed), WordEmbedder()
    store = Retriever(store=shared, embedder=embedder, timezone="UTC")

    def fields():
        words = chance.choices([f"w{n}" for n in range(9)], k=chance.choice([1, 3, 5, 400]))
        return {
            "text": " ".join(words) + chance.choice(["", "?"]),
            "speaker": chance.choice(["Ann", "Bo", "assistant", None]),
            "session": chance.choice(["s1", "s2", None]),
            "timestamp": chance.choice([f"2026-06-{chance.randint(10, 18)}", None]),
        }

    for _ in range(200):
        present, action = ids(store.memories()), chance.random()
        if action < 0.6 or not present:
            store.add(**fields())
        elif action < 0.8:
            store.update(chance.choice(present), **dict([chance.choice(list(fields().items()))]))
        else:
            store.delete(chance.choice(present))
        store.search("w1", now=NOW)
    fresh = Retriever(store.memories(), embedder=embedder, timezone="UTC")
    assert rankings(store) == rankings(fresh)
    store.close()
    assert rankings(Retriever(store=shared, embedder=embedder)) == rankings(fresh)


def test_every_store_holds_the_extremes_unchanged(store):
    """In bulk and one at a time, which a server writes in different ways."""
    chance = random.Random(0)
    longest = ["".join(chr(chance.randrange(0x20000, 0x2A000)) for _ in range(512)) for _ in "abc"]
    odd = ["\\N", "\\.", "a\tb\r\nc\\", "%s ? %(x)s", "{a,b}", "NULL", "'\"", np.str_("é"), "007"]
    items = [{"id": one, "text": one, "speaker": one, "importance": 0.1 + 0.2} for one in odd]
    items += [
        {"id": longest[0], "text": "source", "timestamp": "9997-01-01", "importance": 5e-324},
        {"id": longest[1], "text": "d", "derived_from": longest[0], "supersedes": longest[0]},
    ]
    store.add_many(items, scope=longest[2])
    for item in items:
        store.add(**item)
    for scope in (longest[2], "default"):
        assert [(one.id, one.text, one.importance) for one in store.memories(scope=scope)] == [
            (item["id"], item["text"], item.get("importance")) for item in items
        ]
        assert store.delete([*odd, longest[0]], scope=scope) == len(items)

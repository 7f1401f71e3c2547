"""The forms that a query may take, and searches of several scopes."""

import random
from types import SimpleNamespace

import pytest
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)
from support import MODES, NOW, UNRELATED, WordEmbedder, ids, sql, texts

from retrieval import Retriever, UnknownMemoryError
from retrieval.index import snapshot
from retrieval.text.speakers import Speakers
from retrieval.text.terms import fold


class Recording(WordEmbedder):
    def embed_query(self, text):
        self.embedded.append(text)
        return super().embed_query(text)


@pytest.fixture(scope="module")
def notes():
    return Retriever(UNRELATED, embedder=WordEmbedder())


def said(role, content):
    return {"role": role, "content": content}


CHAT = [said("user", "the jazz trio"), said("assistant", "from Lyon"), said("user", "at dinner")]


@pytest.mark.parametrize("mode", MODES)
def test_one_message_ranks_exactly_as_its_text(notes, mode):
    expected = notes.search("the jazz trio", mode=mode, now=NOW)
    assert notes.search(CHAT[:1], mode=mode, now=NOW) == expected != []


@pytest.mark.parametrize("mode", MODES)
def test_only_the_default_mode_reads_earlier_messages(notes, mode):
    alone, in_chat = (notes.search(one, mode=mode, now=NOW) for one in ("at dinner", CHAT))
    assert (alone == in_chat) == (mode != "memory")


@pytest.mark.parametrize(
    "messages",
    [
        tuple(SimpleNamespace(**one) for one in CHAT),
        [
            SystemMessage("cats"),
            HumanMessage("the jazz trio"),
            AIMessageChunk("from Lyon"),
            AIMessage(""),
            ToolMessage("a bakery", tool_call_id="1"),
            HumanMessage("at dinner"),
        ],
        [
            said(
                "user",
                [
                    {"type": "image_url", "image_url": "x"},
                    {"type": "text", "text": "the jazz trio"},
                ],
            ),
            {"role": "assistant", "tool_calls": [{"id": "1"}]},
            {"type": "function_call", "name": "search"},
            said("assistant", [{"type": "thinking", "text": "pine"}, "from Lyon"]),
            said("user", [{"type": "tool_result", "content": "a bakery"}]),
            said("user", "at dinner"),
            said("assistant", None),
        ],
    ],
    ids=["objects", "langchain", "parts"],
)
def test_every_shape_of_message_reads_alike(notes, messages):
    assert notes.search(messages, now=NOW) == notes.search(CHAT, now=NOW)


@pytest.mark.parametrize("messages", [[], [said("system", "jazz")], [said("user", " ")]])
def test_a_list_without_text_is_a_blank_query(notes, messages):
    assert notes.search(messages) == []


@pytest.mark.parametrize(
    ("query", "error", "message"),
    [
        (["jazz", "trio"], TypeError, "search_many"),
        (said("user", "jazz"), TypeError, "list of messages"),
        ([{"role": "user", "text": "jazz"}], ValueError, "Message 0 has no content"),
        ([said("usr", "jazz")], ValueError, "Did you mean 'user'"),
        ([said("user", 7)], TypeError, "string or a list of parts"),
    ],
)
def test_a_bad_message_is_named(notes, query, error, message):
    with pytest.raises(error, match=message):
        notes.search(query)


def test_times_are_read_from_the_turn_alone(notes):
    hit = notes.search([said("user", "what happened yesterday?"), said("user", "the jazz trio")])[0]
    assert "in_period" not in hit.signals


def test_a_growing_conversation_embeds_each_message_once():
    embedder = Recording()
    store = Retriever(UNRELATED, embedder=embedder)
    messages = [said("user", f"old {number}") for number in range(100_000)]
    store.search(messages)
    embedder.embedded.clear()
    new = [said("assistant", "a long reply " * 400), said("user", "next"), *CHAT[1:]]
    for count in (2, 4):
        store.search(messages + new[:count])
    assert len(embedder.embedded) == len(set(embedder.embedded)) == 4


def in_sessions(count):
    chance = random.Random(0)
    return [
        {
            "id": f"m{number}",
            "text": f"{chance.choice(UNRELATED)} {'filler ' * 150 * (number % 17 == 0)}w{number}",
            "speaker": ("Ann", "Bob")[number % 2],
            "session": f"s{number // 6}",
            "timestamp": f"2026-05-{1 + number // 6:02}",
        }
        for number in range(count)
    ]


@pytest.mark.parametrize("mode", ["memory", "dense", "lexical"])
@pytest.mark.parametrize("every", [2, 20])
def test_a_scope_that_is_split_in_two_scores_as_the_whole(store, mode, every):
    memories = in_sessions(120)
    store.add_many(memories, scope="whole")
    store.add_many(one | {"scope": "ab"[at // 6 % every == 0]} for at, one in enumerate(memories))
    for query in ("what did Ann say of the jazz trio w7", "bakery on 3 May w13", CHAT):
        whole, split = (
            {
                hit.id: (hit.score, hit.relevance)
                for hit in store.search(query, 120, scope=one, mode=mode, now=NOW)
            }
            for one in ("whole", ["a", "b", "empty"])
        )
        assert whole.keys() == split.keys() != set()
        assert [split[name] for name in whole] == [
            pytest.approx(one, abs=1e-3) for one in whole.values()
        ]


def test_a_large_scope_can_be_searched_beside_a_small_one(monkeypatch):
    monkeypatch.setattr(snapshot, "LARGE", 60)
    store = Retriever(in_sessions(120), embedder=WordEmbedder())
    store.add("a kettle", scope="small")
    for query, wanted in (("a kettle", "small"), ("w77", "default")):
        assert store.search(query, scope=["default", "small"])[0].memory.scope == wanted


def test_ids_may_repeat_between_scopes(store):
    store.add_many(
        [
            {"scope": "a", "id": "x", "text": "red kettle"},
            {"scope": "b", "id": "x", "text": "blue kettle"},
        ]
    )
    hits = store.search("blue kettle", scope=["a", "b"])
    assert [(hit.memory.scope, hit.id) for hit in hits] == [("b", "x"), ("a", "x")]
    assert store.explain("blue kettle", "x", scope=["a", "b"]).rank == 2
    assert store.search("kettle", scope=["a"], now=NOW) == store.search(
        "kettle", scope="a", now=NOW
    )
    assert texts(store.search("kettle", scope=["a", "b"], where={"text": "red kettle"})) == [
        "red kettle"
    ]
    with pytest.raises(ValueError, match="lists 0 scopes"):
        store.search("kettle", scope=[])
    with pytest.raises(TypeError, match="scope"):
        store.add("kettle", scope=["a", "b"])


@pytest.mark.parametrize("embedder", [Recording, bool])
def test_related_memories_are_found_without_embedding(embedder):
    embedder = embedder()
    store = Retriever(UNRELATED, embedder=embedder)
    store.add_many({"id": n, "text": f"the red kettle is {n}"} for n in ("old", "here", "gone"))
    store.add("a note", supersedes="gone")
    count = len(getattr(embedder, "embedded", ()))
    found = ids(store.related("here", 3))
    assert found[0] == "old" and not {"here", "gone"} & set(found)
    assert len(getattr(embedder, "embedded", ())) == count
    with pytest.raises(UnknownMemoryError):
        store.related("nobody")


def test_a_memory_without_token_data_is_at_no_disadvantage(file):
    store = Retriever(
        [*UNRELATED, *({"id": n, "text": "The spare key is in the blue tin"} for n in "ab")],
        store=file,
    )
    queries = ["where is the spare key", "how do I get in if I am locked out?", "blue tin"]
    measured = [store.search(query, 2) for query in queries]
    assert all(one.score == other.score for one, other in measured)
    sql(file, f"DELETE FROM tokens WHERE serial = {len(UNRELATED)}")
    store = Retriever(store=file)
    for query in queries:
        signals = {hit.id: hit.signals["tokens"] for hit in store.search(query, 2)}
        assert signals["a"] != signals["b"] and signals["a"] == pytest.approx(
            signals["b"], rel=0.35
        )


def test_a_search_ends_though_the_speakers_never_stop_changing(file):
    writer = Retriever(
        [{"id": "x", "text": "kettle", "speaker": "Name0"}], store=file, embedder=WordEmbedder()
    )

    class Disturbing(Recording):
        def embed_query(self, text):
            if "kettle" in text:
                writer.update("x", speaker=f"Name{len(self.embedded) + 1}")
            return super().embed_query(text)

    embedder = Disturbing()
    reader = Retriever(store=file, embedder=embedder)
    assert ids(reader.search(" ".join(f"Name{n}" for n in range(50)) + " kettle")) == ["x"]
    assert sum("kettle" in text for text in embedder.embedded) <= 3


def test_a_new_speaker_costs_no_more_than_its_own_name(monkeypatch):
    store = Retriever(
        ({"text": "kettle", "speaker": f"Name{n}"} for n in range(300)), embedder=False
    )
    store.search("kettle")
    counted, toggling = [], Speakers.toggling
    monkeypatch.setattr(
        Speakers,
        "toggling",
        lambda known, names: toggling(known, [counted.append(one) or one for one in names]),
    )
    store.add("my kettle", speaker="张伟")
    assert store.search("张伟的 kettle")[0].memory.speaker == "张伟"
    assert counted == ["张伟"]


def test_a_run_of_combining_marks_is_normalised_in_short_pieces(monkeypatch):
    import unicodedata

    lengths, normalize = [], unicodedata.normalize
    monkeypatch.setattr(
        unicodedata,
        "normalize",
        lambda form, text: lengths.append(len(text)) or normalize(form, text),
    )
    assert fold("a" + "\u0301\u0316" * 50_000) == "a"
    assert 0 < max(lengths) < 1000


def test_clusters_take_one_pass_over_the_vectors(monkeypatch):
    from retrieval.store.reader import ScopeReader

    notes = [f"w{n} x{n} y{n}" for n in range(500)] + [f"the red kettle boils {n}" for n in "abc"]
    store, reads, vectors = Retriever(notes, embedder=WordEmbedder(256)), [], ScopeReader.vectors
    store.warmup()
    monkeypatch.setattr(ScopeReader, "vectors", lambda *given: reads.append(1) or vectors(*given))
    assert [sorted(texts(one)) for one in store.clusters()] == [notes[-3:]] and len(reads) <= 1

"""One damaged memory never takes its scope down."""

import json
import math

import pytest
from stores import TokenEmbedder, open_store, overwrite, stored_tokens, unpack_fixture
from support import MODES, ids, sql

from retrieval import Retriever, StoreError
from retrieval.admin.verify import repair, verify
from retrieval.retriever import store_of

SECRET = {"id": "pin", "text": "the PIN is 4821", "tags": ["zqtag"], "metadata": {"k": "zqvalue"}}
NOTES = [{"id": str(n), "text": f"the note is w{n}", "metadata": {"k": n}} for n in range(40)]


@pytest.fixture
def filled(file):
    with open_store(file) as store:
        store.add("the oldest", id="oldest")
        store.add(**SECRET, speaker="Zqspeaker", supersedes="oldest", pinned=True)
        store.add_many(NOTES)
    return file


def flip(path, found, bit, at=0):
    content = bytearray(path.read_bytes())
    content[content.index(found) + at] ^= bit
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("found", "bit", "part", "has_snapshot"),
    [
        (b"4821", 0x80, "text", True),
        (b"4821", 0x80, "text", False),
        (b"4821", 0x01, "text", True),
        (b'"zqvalue"', 0x01, "metadata", True),
        (b"zqtag", 0x02, "tags", False),
        (b'Zqspeaker["', 0x80, "fields", False),
    ],
)
def test_a_flipped_bit_hides_one_memory_and_verify_names_it(
    memsift, filled, caplog, found, bit, part, has_snapshot
):
    if not has_snapshot:
        sql(filled, "DELETE FROM snapshots")
    flip(filled, found, bit)
    with open_store(filled) as store:
        for mode in MODES:
            assert "pin" not in ids(hits := store.search("the PIN note", 5, mode=mode)) and hits
        assert len(store.memories()) == 41 and store.get("pin") is None
        assert ids(store.memories({"metadata.k": 7})) == ["7"]
        assert ids(store.history("oldest")) == ["oldest"]
        store.add("the next", id="next", supersedes="pin", derived_from="pin")
        assert ids(store.history("next")) == ["oldest", "next"]
        assert caplog.text.count("'pin'") == 1
        said = memsift("verify", "--store", filled, status=1).out
        assert f"'pin' has damage in its {part}" in said
        assert len(memsift("export", "--store", filled).out.splitlines()) == 42
        assert "'pin' is damaged" in memsift("copy", filled, ":memory:", status=1).err
        assert "PIN" not in said + caplog.text
        assert store.delete("pin") == 2
    memsift("verify", "--store", filled)
    assert b"the PIN" not in filled.read_bytes()


def test_a_damaged_memory_can_be_replaced_or_corrected(memsift, shared):
    store = open_store(shared)
    store.add_many([SECRET, *NOTES])
    for mend in (lambda: store.add(**SECRET), lambda: store.update("pin", text=SECRET["text"])):
        overwrite(shared, "memories", "text = 'the PIN is 5821'", "id = 'pin'")
        with pytest.raises(StoreError, match=r"^Memory 'pin' .* damage in its text\. Delete it"):
            store.update("pin", importance=1)
        mend()
        [hit] = store.search("4821", 1, mode="lexical")
        assert (hit.text, hit.memory.tags) == (SECRET["text"], ("zqtag",))
        memsift("verify", "--store", shared)


def test_bytes_that_are_no_text_on_a_server_hide_only_their_memory(database):
    store = open_store(database)
    store.add_many([SECRET, *NOTES])
    sql(database, "CREATE CAST (bytea AS text) WITHOUT FUNCTION")
    overwrite(database, "memories", "text = CAST('\\x50c94e'::bytea AS text)", "id = 'pin'")
    assert (len(store.memories()), store.delete("pin")) == (40, 1)


def test_damage_in_a_store_of_format_1_is_skipped_and_stays_known_after_migration(memsift, file):
    flip(unpack_fixture(1, file), b"peanuts", 0x80)
    for read_only in (True, False):
        with Retriever(store=file, embedder=False, read_only=read_only) as store:
            assert len(store.memories()) == store.count() - 1
        assert "has damage in its text" in memsift("verify", "--store", file, status=1).out


@pytest.mark.parametrize(
    "damage", ["CAST(x'007e' || substr(data, 3) AS BLOB)", "substr(data, 3)", "'text'"]
)
def test_damaged_vectors_leave_the_other_scores_finite(filled, caplog, damage):
    overwrite(filled, "vectors", f"data = {damage}", "serial = 9")
    with open_store(filled) as store:
        for mode in MODES:
            hits = store.search("the note is w3", mode=mode)
            assert hits[0].id == "3" and all(math.isfinite(hit.score) for hit in hits)
        assert caplog.text.count("'7' of scope 'default' has damaged vectors") == 1
        assert ids(store.search("w7", 1, mode="lexical")) == ["7"]
        store.add(**NOTES[7], timestamp=store.get("7").timestamp)
        assert store.search(NOTES[7]["text"], 1, mode="dense")[0].score > 0.999


def test_repair_makes_vectors_and_token_data_again(shared):
    store = open_store(shared)
    store.add_many(NOTES)
    tokens = stored_tokens(store, "4")
    overwrite(shared, "vectors", "data = substr(data, 3)", "serial = 3")
    overwrite(shared, "tokens", "data = substr(data, 1, 20)", "serial = 4")
    assert stored_tokens(store, "4") == [None]
    report = verify(store_of(store))
    assert [one.partition(": ")[2].partition(";")[0] for one in report["problems"]] == [
        "memory '3' has damage in its vectors",
        "memory '4' has damage in its token data",
    ]
    repair(store_of(store), report)
    assert verify(store_of(store))["problems"] == [] and stored_tokens(store, "4") == tokens


def test_verify_finds_what_no_delete_would_reach(memsift, filled):
    sql(filled, "DELETE FROM memories WHERE serial = 7")
    report = json.loads(memsift("verify", "--store", filled, "--json", status=1).out)
    for table, problem in zip(("vectors", "tokens"), report["problems"], strict=True):
        assert f"1 row(s) of the table {table} belong to no memory" in problem
    sql(filled, "INSERT INTO memories_slots (checksum, text) VALUES (x'00', 'stray')")
    assert "1 slot(s) of the table memories" in memsift("verify", "--store", filled, status=1).out


def test_a_reembedding_passes_over_a_damaged_memory(filled):
    flip(filled, b"4821", 0x80)
    with open_store(filled) as store:
        assert store.reembed(TokenEmbedder(salt="new")) == 41
        assert ids(store.search("the note is w3", 1, mode="dense")) == ["3"]

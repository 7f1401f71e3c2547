"""Re-embedding, verify, backup, stats, and stores of earlier releases."""

import json
import threading

import numpy as np
import pytest
from stores import overwrite, stored_tokens, unpack_fixture, whole
from support import ROOT, WordEmbedder, chat, ids, sql, texts

from retrieval import EmbedderError, Retriever
from retrieval.formats import import_file

NOTES = [{"id": str(n), "text": f"note w{n}", "scope": "ab"[n % 2]} for n in range(1200)]


@pytest.fixture
def path(shared):
    Retriever(NOTES, store=shared, embedder=WordEmbedder()).close()
    return shared


def is_all_found(store):
    return all(
        store.search(one.text, 1, scope=scope, mode="dense")[0].score > 0.999
        for scope in store.scopes()
        for one in store.memories(scope=scope)
    )


class Hooked(WordEmbedder):
    """Calls `hook` before its second batch."""

    def __init__(self, hook):
        super().__init__(32, "new")
        self.hook, self.batches = hook, 0

    def embed_documents(self, texts):
        self.batches += 1
        if self.batches >= 2:
            self.hook(self.batches)
        return super().embed_documents(texts)


def test_an_interrupted_reembedding_leaves_the_old_vectors_and_resumes(path):
    def interrupt(_):
        raise KeyboardInterrupt

    store = Retriever(store=path, embedder=WordEmbedder())
    with pytest.raises(KeyboardInterrupt):
        store.reembed(Hooked(interrupt))
    assert is_all_found(store) and is_all_found(Retriever(store=path, embedder=WordEmbedder()))
    new = WordEmbedder(32, "new")
    assert store.reembed(new) == len(new.embedded) == 1200 - 256
    assert is_all_found(store) and store.reembed(new) == 0
    sizes = sql(path, f"SELECT count(*), min(length(data)) FROM {whole(path, 'vectors')}")
    assert sizes == [(1200, 64)]
    with pytest.raises(EmbedderError, match="memsift reembed"):
        Retriever(store=path, embedder=WordEmbedder())


def test_searches_and_writes_go_on_meanwhile(path):
    live = Retriever(store=path, embedder=WordEmbedder())

    def work(batch):
        if batch == 2:
            assert ids(live.search("note w0", 1, scope="a")) == ["0"]
            live.update("0", text="embedded before its change", scope="a")
            live.update("600", text="changed while it is embedded", scope="a")
            live.delete(["2", "602"], scope="a")
            live.add("in a new scope", scope="c")

    store = Retriever(store=path, embedder=WordEmbedder())
    store.reembed(Hooked(work))
    assert is_all_found(store) and sql(path, "SELECT count(*) FROM vectors") == [(1199,)]
    for call in (live.search, live.add):
        with pytest.raises(EmbedderError, match="gives others"):
            call("with the old embedder", scope="a")


def test_a_truncation_embeds_nothing(path):
    store = Retriever(store=path, embedder=(embedder := WordEmbedder()))
    assert (store.reembed(embedder, dimensions=12), embedder.embedded) == (1200, [])
    assert is_all_found(store)


def test_an_open_retriever_follows_the_command(memsift, shared):
    notes = ["Dana is allergic to peanuts", "Deploys go out on Thursday"]
    Retriever(notes, store=shared, embedder=False).close()
    store = Retriever(store=shared)
    assert store.search("food to avoid") == []
    for flags in (("--embedder", "Xenova/all-MiniLM-L6-v2"), ("--dimensions", 128)):
        assert "thresholds" in memsift("reembed", "--store", shared, *flags).err
        assert store.search("food to avoid")[0].text == notes[0]
        store.add("The yard gate sticks", id="x")
    memsift("reembed", "--store", shared, "--embedder", "none")
    assert (store.search("food to avoid"), sql(shared, "SELECT * FROM vectors")) == (
        [],
        [],
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("DELETE FROM vectors WHERE serial = 7", "'14' has damage in its vectors"),
        ("vectors: data = substr(data, 3)", "'14' has damage in its vectors"),
        ("memories: supersedes = 'ghost'", "'14' links to 'ghost'"),
        ("memories: supersedes = id", "'14' supersedes itself"),
        ("UPDATE memories SET pinned = 1 WHERE serial = 7", "'14' has damage in its fields"),
    ],
)
def test_verify_names_damage_and_backup_refuses_it(memsift, path, tmp_path, damage, message):
    assert "1,200 memories are sound" in memsift("verify", "--store", path).out
    if ": " in damage:
        overwrite(path, *damage.split(": "), "serial = 7")
    else:
        sql(path, damage)
    assert message in memsift("verify", "--store", path, status=1).out
    assert "No backup" in memsift("backup", tmp_path / "b.db", "--store", path, status=1).err
    assert not list(tmp_path.glob("*b.db*"))


@pytest.mark.parametrize("shared", ["file"], indirect=True)
def test_verify_finds_a_ruined_page(memsift, path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 16384 * 8192 // 2)
        file.write(b"\xff" * 9000)
    assert "sound" not in memsift("verify", "--store", path, status=1).out


def test_verify_repairs_snapshots(memsift, path):
    overwrite(path, "snapshots", "data = substr(data, 1, 500)", "block = 0")
    assert "2 damaged" in memsift("verify", "--store", path, "--repair").err
    assert memsift("verify", "--store", path).err == ""


def test_a_backup_of_a_live_store_is_whole(memsift, path, tmp_path):
    store, done = Retriever(store=path, embedder=WordEmbedder()), threading.Event()
    store.add_many(["one of", "a pair"])

    def write():
        while not done.is_set():
            store.add_many(["one of", "a pair"])

    writer = threading.Thread(target=write)
    writer.start()
    try:
        memsift("backup", tmp_path / "b.db", "--store", path)
    finally:
        done.set()
        writer.join()
    assert [one.name for one in tmp_path.glob("*b.db*")] == ["b.db"]
    copy = Retriever(store=tmp_path / "b.db", embedder=WordEmbedder())
    assert (copy.count(scope="a"), copy.count() % 2, copy.count() > 0) == (600, 0, True)
    assert "never overwrites" in memsift("backup", tmp_path / "b.db", "--store", path, status=2).err


def test_stats_delete_and_erase(memsift, path, tmp_path):
    memsift("delete", "0", "2", "--scope", "a", "--store", path)
    memsift("delete", "0", "--scope", "a", "--store", path, status=1)
    facts = json.loads(memsift("stats", "--store", path, "--json").out)
    assert (facts["format"], facts["dimensions"], facts["scopes"]["a"]["memories"]) == (3, 24, 598)
    assert "Erased 600" in memsift("erase", "b", "--yes", "--store", path).err
    assert "memories: 598" in memsift("stats", "--store", path).out
    memsift("erase", "a", "--yes", "--store", tmp_path / "typo.db", status=1)
    assert not (tmp_path / "typo.db").exists()


@pytest.mark.parametrize("format", [1, 2, 3])
def test_a_store_of_each_format_opens_whole(memsift, file, format):
    """The fixtures are never made again: every release must open these bytes."""
    path, exported = unpack_fixture(format, file), ROOT / f"tests/fixtures/format-{format}.jsonl"
    assert memsift("export", "--store", path).out == exported.read_text("utf-8")
    memsift("verify", "--store", path)
    with Retriever(store=path) as store:
        assert store.search("nut intolerance")[0].id == "allergy"
        assert ids(store.search("deploy day", scope="ops")) == ["thursday"]
        assert ids(store.search("deploy day", scope="ops", as_of="2026-02-01")) == ["tuesday"]
        assert store.search("greenhouse alarm")[0].passage.endswith("red lever.")
        assert ids(store.search("yesterday", now="2026-03-02T09:00")) == ["allergy"]
        store.add("A new note about kayaks")
        assert texts(store.search("kayak", 1)) == ["A new note about kayaks"]
        assert store.delete("allergy") == 2


def test_what_was_deleted_from_the_sources_of_format_3_stays_deleted(file, tmp_path):
    (table := tmp_path / "shelf.csv").write_text("id,text\nk1,The spare key\nk2,The old key\n")
    said = chat("I keep bees", "How many hives?", "Three, behind the shed", "Noted")
    with Retriever(store=unpack_fixture(3, file), scope="sources") as store:
        assert store.observe(said, session="bees") == [] and not import_file(store, table).added
        assert texts(store.memories()) == ["I keep bees", "How many hives?", "The spare key"]


@pytest.mark.parametrize("format", [2, 3])
def test_the_tags_and_token_data_of_a_format_still_mean_the_same(file, format):
    with Retriever(store=unpack_fixture(format, file)) as store:
        tea = store.get("tea")
        assert ids(store.memories({"tags": {"$contains": "drinks"}, "pinned": True})) == ["tea"]
        [kept], [fresh] = stored_tokens(store, "tea"), stored_tokens(store, store.add(tea.text))
    # Another processor may round a few numbers differently.
    differences = np.unpackbits(np.frombuffer(kept, np.uint8) ^ np.frombuffer(fresh, np.uint8))
    assert len(kept) > 0 and differences.mean() < 0.15

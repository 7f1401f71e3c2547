"""`memsift copy`, between files and servers."""

import gzip

import pytest
from stores import whole
from support import NOW, ROOT, WordEmbedder, ids, sql, texts

from retrieval import Retriever
from retrieval.store import transfer

NOTES = [{"id": str(n), "text": f"note w{n % 50} w{n}", "scope": "ab"[n % 2]} for n in range(5000)]


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "source.db"
    Retriever(NOTES, store=path, embedder=WordEmbedder(), timezone="Asia/Tokyo").close()
    return path


def test_a_round_trip_keeps_everything(memsift, database, tmp_path):
    first, last = tmp_path / "first.db", tmp_path / "last.db"
    first.write_bytes(gzip.decompress((ROOT / "tests/fixtures/format-1.db.gz").read_bytes()))
    memsift("copy", first, database)
    memsift("copy", database, last)

    def contents(store):
        memsift("verify", "--store", store)
        with Retriever(store=store) as opened:
            found = opened.search_many(["nut intolerance", "yesterday", "alarm"], now=NOW)
        vectors = sorted(sql(store, f"SELECT scope, serial, data FROM {whole(store, 'vectors')}"))
        return memsift("export", "--store", store).out, found, vectors

    assert contents(first) == contents(database) == contents(last)
    assert Retriever(store=last).delete("allergy") == 2


def test_it_needs_no_embedder_and_takes_the_settings_along(memsift, source, shared):
    waiting = Retriever(store=shared, embedder=(embedder := WordEmbedder()), timezone="UTC")
    sql(source, """INSERT INTO settings VALUES ('other', '{}')""")
    assert "5,000 memories in 2 scope" in memsift("copy", source, shared).err
    assert ids(waiting.search("note w7 w57", 1, scope="b", mode="dense")) == ["57"]
    assert embedder.embedded == []
    assert dict(sql(shared, "SELECT * FROM settings")) == {"timezone": "Asia/Tokyo", "other": "{}"}
    assert [" Asia/Tokyo " in one for (one,) in sql(shared, "SELECT stamp FROM snapshots")] == [
        True
    ] * 2


def test_an_interrupted_copy_leaves_whole_scopes_and_resumes(memsift, source, shared, monkeypatch):
    def interrupted(scope, target, copy=transfer.copy_scope):
        copy(scope, target)
        if scope.name == "b":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(transfer, "copy_scope", interrupted)
        memsift("copy", source, shared, status=130)
    assert Retriever(store=shared, embedder=False).scopes() == ["a"]
    said = memsift("copy", source, shared).err
    assert "2,500 memories in 1 scope" in said and "1 scope(s) were there" in said
    assert "Copied 0" in memsift("copy", shared, shared).err


def test_a_scope_joins_a_store_in_use_but_replaces_nothing(memsift, source, shared):
    target = Retriever(store=shared, embedder=WordEmbedder(salt="earlier"))
    target.add("its own", id="own", scope="b")
    assert "memsift reembed" in memsift("copy", source, shared, status=1).err
    target.reembed(WordEmbedder())
    assert "other memories in the scope 'b'" in memsift("copy", source, shared, status=1).err
    assert "holds no memories" in memsift("copy", source, shared, "--scope", "c", status=1).err
    assert (target.scopes(), texts(target.search("own", scope="b"))) == (["b"], ["its own"])
    target.delete("own", scope="b")
    assert target.search("own", scope="b") == []
    memsift("copy", source, shared, "--scope", "b")
    target.add("one more", scope="b")
    assert (target.scopes(), target.count(scope="b")) == (["b"], 2501)
    assert ids(target.search("note w1 w1", 1, scope="b", mode="dense")) == ["1"]


def test_a_source_that_cannot_be_read_is_not_blamed_on_the_target(memsift, source, shared):
    sql(source, "DROP TABLE vectors")
    assert "scope 'a' cannot be read" in memsift("copy", source, shared, status=1).err


def test_a_missing_source_makes_no_target(memsift, tmp_path):
    assert "no store" in memsift("copy", tmp_path / "typo.db", tmp_path / "m.db", status=1).err
    assert list(tmp_path.iterdir()) == []

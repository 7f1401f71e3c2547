"""Erasure, `copy`, `backup` and `reembed` cover the record of sources."""

import pytest
from stores import TokenEmbedder, bytes_of, open_store, whole
from support import chat, sql

from retrieval.formats import import_file

SAID = chat("My card number is in the drawer", "I will not repeat it")


@pytest.fixture
def notes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zqfolder")
    (folder / "zqtable.csv").write_text("text\nThe rent is due in May\nThe gate sticks\n")
    (folder / "zqnote.md").write_text("The tap leaks")
    return folder


def fill(location, notes):
    """The scope "emptied" has nothing left but its record."""
    with open_store(location) as store:
        store.delete(store.observe(SAID, session="chat", scope="emptied"), scope="emptied")
        import_file(store, notes)
        store.delete(store.memories()[1].id)
    sql(location, "INSERT INTO given SELECT scope, serial, 7 FROM memories")


def record(location):
    files = f"SELECT scope, source, path FROM {whole(location, 'files')}"
    columns = "scope, serial, source, mark, previous, name, time, session, place, state, checksum"
    found = (
        sql(location, one) for one in (f"SELECT {columns} FROM items", files, "SELECT * FROM given")
    )
    return list(map(sorted, found))


@pytest.mark.parametrize("command", ["backup", "copy"])
def test_it_goes_along_even_for_a_scope_without_memories(memsift, shared, notes, tmp_path, command):
    fill(shared, notes)
    target = tmp_path / "target.db"
    memsift(
        *(["copy", shared, target] if command == "copy" else ["backup", target, "--store", shared])
    )
    assert record(target) == record(shared) and all(record(target))
    assert "2 scope(s) were there" in memsift("copy", target, shared).err
    with open_store(target) as store:
        assert store.observe(SAID, session="chat", scope="emptied") == []
        assert import_file(store, notes).added == 0


def test_a_copy_neither_replaces_a_record_nor_takes_another_for_the_same(
    memsift, notes, shared, tmp_path
):
    fill(source := tmp_path / "source.db", notes)
    memsift("copy", source, shared)
    with open_store(shared) as store:
        store.delete(store.observe(SAID, session="other", scope="emptied"), scope="emptied")
    before = record(shared)
    assert "the record of deleted ones" in memsift("copy", source, shared, status=1).err
    assert record(shared) == before


def test_reembedding_keeps_it_and_erasing_a_scope_removes_it(memsift, shared, notes):
    fill(shared, notes)
    before = record(shared)
    with open_store(shared) as store:
        assert store.reembed(TokenEmbedder(salt="new")) == 2
        assert record(shared) == before
        memsift("verify", "--store", shared)
        assert (store.erase("emptied"), store.erase("default")) == (0, 2)
    assert record(shared) == [[], [], []]


def test_verify_reads_a_scope_without_memories(memsift, shared, notes):
    fill(shared, notes)
    sql(shared, "UPDATE items SET state = 1 WHERE session IS NOT NULL")
    assert "'emptied': 2 row(s) of its record" in memsift("verify", "--store", shared, status=1).out


def test_a_path_leaves_the_file_with_its_last_memory(file, notes):
    def found():
        return [name in bytes_of(file.parent) for name in (b"zqnote", b"zqtable", b"zqfolder")]

    with open_store(file) as store:
        import_file(store, notes)
        note, first, second = store.memories()
        store.delete([note.id, first.id])
        assert found() == [False, True, True]
        store.delete(second.id)
        assert found() == [False] * 3
        assert import_file(store, notes).added == 0 and found() == [False] * 3

"""No flipped bit hides or revives a memory while `verify` passes."""

import shutil

import pytest
from stores import open_store, overwrite
from support import chat, ids, sql

from retrieval.formats import import_file

SAID = chat("My card number is in the drawer", "I will not repeat it", "Then water the beans")


def fill(location, folder):
    (folder / "notes").mkdir(exist_ok=True)
    (folder / "notes" / "rent.md").write_text("The rent is due in May")
    with open_store(location) as store:
        store.add_many({"id": str(n), "text": f"note w{n}", "session": "s"} for n in range(32))
        store.add("note old", id="old")
        store.add("note new", id="new", supersedes="old", derived_from="3", pinned=True)
        store.add("note retired", id="retired")
        store.delete(store.add("note gone", supersedes="retired"))
        store.delete(store.observe(SAID, session="chat")[0])
        import_file(store, folder / "notes")
    return location


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    return fill(folder / "m.db", folder)


@pytest.fixture
def filled(sound, file):
    return shutil.copy(sound, file)


def contents(location):
    with open_store(location, read_only=True) as store:
        return [store.memories(), store.pins(), sorted(ids(store.search("note", 100)))]


def flip(location, table, column, bit, where):
    sql(location, f"UPDATE {table} SET {column} = ({column} | {bit}) - ({column} & {bit}) {where}")


MENDED = [
    ("scopes", "next_serial", 32, ""),
    ("scopes", "next_serial", 1 << 50, ""),
    ("scopes", "revision", 4, ""),
    ("memories", "superseded_at", 1 << 62, "WHERE serial = 32"),
    ("memories", "revision", 1, "WHERE serial = 5"),
    ("memories", "pinned", 2, "WHERE serial = 33"),
    ("memories", "passages", 2, "WHERE serial = 5"),
    ("memories", "session_key", 1, "WHERE serial = 5"),
    ("memories", "id_key", 1, "WHERE serial = 5"),
    ("memories", "supersedes_key", 1, "WHERE serial = 33"),
    ("derivations", "source", 1, ""),
    ("derivations", "serial", 64, ""),
    ("deletions", "serial", 32, "WHERE serial = 35"),
    ("items", "state", 2, "WHERE serial = 36"),
    ("files", "source", 1, ""),
]


@pytest.mark.parametrize(("table", "column", "bit", "where"), MENDED)
def test_verify_finds_it_and_repair_mends_it(memsift, sound, filled, table, column, bit, where):
    flip(filled, table, column, bit, where)
    assert "--repair mends that" in memsift("verify", "--store", filled, status=1).out
    assert "old" not in contents(filled)[2]
    memsift("verify", "--store", filled, "--repair")
    assert contents(filled) == contents(sound)
    with open_store(filled) as store:
        assert store.observe(SAID, session="chat") == [] and store.delete("3") == 2


def test_a_server_is_checked_and_mended_alike(memsift, database, tmp_path):
    before = contents(fill(database, tmp_path))
    for damage in MENDED[12::-3]:
        flip(database, *damage)
        memsift("verify", "--store", database, status=1)
        memsift("verify", "--store", database, "--repair")
    assert contents(database) == before


@pytest.mark.parametrize(
    ("table", "column", "bit", "where"),
    [
        ("memories", "retired_at", 1 << 62, "WHERE serial = 34"),
        ("memories", "serial", 64, "WHERE serial = 5"),
        ("memories", "scope", 1, "WHERE serial = 5"),
        ("scopes", "scope", 1, ""),
        ("embedders", "active", 1, ""),
        *(("items", one, 1, "WHERE serial = 36") for one in ("mark", "session", "is_current")),
    ],
)
def test_verify_finds_what_cannot_be_worked_out_again(memsift, filled, table, column, bit, where):
    flip(filled, table, column, bit, where)
    memsift("verify", "--store", filled, status=1)


@pytest.mark.parametrize(("column", "value"), [("supersedes", "'5'"), ("id", "'nev'")])
def test_a_memory_with_a_damaged_name_is_left_out_and_can_be_deleted(
    memsift, filled, column, value
):
    overwrite(filled, "memories", f"{column} = {value}", "serial = 33")
    name = "nev" if column == "id" else "new"
    assert f"'{name}' has damage" in memsift("verify", "--store", filled, "--repair", status=1).out
    assert not {"old", name} & {*contents(filled)[2]}
    memsift("delete", name, "--store", filled)
    memsift("verify", "--store", filled)
    assert "old" not in contents(filled)[2] and b"note new" not in filled.read_bytes()


def test_a_scope_with_damaged_counters_is_searched_whole_and_written_safely(memsift, sound, filled):
    flip(filled, "scopes", "next_serial", 32, "")
    assert contents(filled) == contents(sound)
    with open_store(filled) as store:
        store.add("one more")
        assert store.memories()[:-1] == contents(sound)[0]
    memsift("verify", "--store", filled)


@pytest.mark.parametrize(
    ("column", "bit"), [("through", 8), ("through", 32), ("revision", 64), ("block", 64)]
)
def test_a_snapshot_whose_extent_is_wrong_is_not_trusted(memsift, file, column, bit):
    with open_store(file) as store:
        store.add_many({"id": str(n), "text": f"note zq{n}kv"} for n in range(32))
        store.add_many({"id": str(n), "text": "note"} for n in range(32, 40))
    assert sql(file, "SELECT through FROM snapshots") == [(32,)]
    flip(file, "snapshots", column, bit, "")
    assert len(contents(file)[2]) == 40
    assert "1 damaged block(s) of saved analysis" in memsift("verify", "--store", file).err
    with open_store(file) as store:
        store.add("note", id="new", supersedes="5")
    assert "5" not in contents(file)[2]
    memsift("verify", "--store", file, "--repair")
    assert memsift("verify", "--store", file).err == ""

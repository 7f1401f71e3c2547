"""The chats and files that release 0.2.0 stored are not stored again, and deletions hold."""

import shutil

import pytest
from old_stores import CHATS, CORRECTED, DELETED, FIXTURES, SAMPLES, restore, talk
from support import chat, sql, texts
from xxhash import xxh3_64_hexdigest

from retrieval import Retriever
from retrieval.admin.copy import copy_store
from retrieval.formats import export_file, import_file
from retrieval.retriever import store_of
from retrieval.store import adoption, items
from retrieval.store.reader import ScopeReader
from retrieval.store.scope_writer import ScopeWriter

each_chat = pytest.mark.parametrize("session", CHATS)
each_sample = pytest.mark.parametrize("name", SAMPLES)
MORE = ["Now tell me about the roof of the house", "The roof of the house is of slate"]


@pytest.fixture(scope="module")
def migrated(tmp_path_factory):
    path = restore("sources-2", tmp_path_factory.mktemp("migrated") / "m.db", None)
    Retriever(store=path).close()
    return path


@pytest.fixture
def store(migrated, file):
    with Retriever(store=shutil.copy(migrated, file)) as retriever:
        yield retriever


def everything(store):
    return [one for scope in store.scopes() for one in store.memories(scope=scope)]


def offer_all(store):
    for session, transcripts in CHATS.items():
        store.observe(chat(*transcripts[-1]), session=session)
    for name in SAMPLES:
        import_file(store, FIXTURES / "samples" / name, scope=name)


def forget_some(store, memories, first):
    """Deletes every other one, and corrects the rest."""
    for at, one in enumerate(memories, first):
        if at % 2:
            store.delete(one.id, scope=one.scope)
        else:
            store.update(one.id, text=f"Changed, number {at}", scope=one.scope)


@each_chat
def test_a_chat_goes_on_where_it_stood(store, session):
    before = store.memories()
    assert not {*DELETED, *CORRECTED} & set(texts(before))
    assert store.observe(chat(*CHATS[session][-1]), session=session) == []
    store.observe(chat(*CHATS[session][-1], *MORE), session=session)
    assert store.memories()[:-2] == before and texts(store.memories()[-2:]) == MORE
    assert store.visible(one.id for one in before) == before


@each_chat
@pytest.mark.parametrize("overlap", [0, 2])
def test_a_chat_goes_on_in_windows(store, session, overlap):
    count, said = store.count(), [*CHATS[session][-1], *MORE]
    added = store.observe(chat(*said[-2 - overlap :]), session=session)
    assert (texts(store.visible(added)), store.count()) == (MORE, count + 2)


@each_chat
def test_the_earlier_states_of_a_chat_add_nothing(store, session):
    for said in CHATS[session]:
        assert store.observe(chat(*said), session=session) == []


@each_chat
@pytest.mark.parametrize("first", [0, 1])
def test_turns_that_are_deleted_or_corrected_later_stay_so(store, session, first):
    forget_some(store, store.memories({"session": session}), first)
    added = store.observe(chat(*CHATS[session][-1], *MORE), session=session)
    assert texts(store.visible(added)) == MORE


@each_sample
def test_a_file_adds_nothing(store, name):
    before = store.memories(scope=name)
    for _ in range(2):
        assert import_file(store, FIXTURES / "samples" / name, scope=name).added == 0
    assert texts(store.memories(scope=name)) == texts(before) != []


@each_sample
@pytest.mark.parametrize("first", [0, 1])
def test_items_that_are_deleted_or_corrected_later_stay_so(store, name, first):
    forget_some(store, store.memories(scope=name), first)
    before = store.memories(scope=name)
    for _ in range(2):
        import_file(store, FIXTURES / "samples" / name, scope=name)
        assert store.memories(scope=name) == before


def test_a_repeated_row_that_was_corrected_before_there_was_a_record_stays_so(store):
    name = "csv-time-added/before"
    store.update(store.memories(scope=name)[0].id, text="Corrected", scope=name)
    with store_of(store).database.writing() as db:
        db.execute("DELETE FROM items")
        adoption.adopt(ScopeWriter(db, name, create=False))
    assert import_file(store, FIXTURES / "samples" / name, scope=name).added == 0


@pytest.mark.parametrize("way", ["server", "copy", "export"])
def test_the_record_is_as_good_on_a_server_in_a_copy_and_in_an_export(
    store, tmp_path, request, way
):
    target, old = tmp_path / "target.db", tmp_path / "old.db"
    if way == "server":
        target = restore("sources-2", request.getfixturevalue("database"), old)
    elif way == "copy":
        with Retriever(store=restore("sources-2", old, None), read_only=True) as source:
            assert copy_store(store_of(source), target).scopes == len(store.scopes())
            assert copy_store(store_of(source), target).scopes == 0
    with Retriever(store=target, embedder=False, timezone="UTC") as other:
        if way == "export":
            export_file(store, tmp_path / "all.jsonl")
            import_file(other, tmp_path / "all.jsonl")
        offer_all(other)
        assert texts(everything(other)) == texts(everything(store))


def test_the_record_keeps_no_key_of_an_id_that_was_made_of_words(store):
    with store_of(store).database.reading() as db:
        named = {
            name
            for name in store.scopes()
            for row in items.between(ScopeReader(db, name), 0, 1000)
            if row.name and row.serial >= 24 * (name == "default")
        }
    assert named == {
        *("chatgpt-citations", "claude-code", "claude-parts", "discord", "google-keep", "mem0"),
        *("messenger", "notes", "slack", "telegram", "telegram-account", "zip-in-zip"),
    }


def record_of(ids, file):
    """What becomes of turns that were added under these ids."""
    with Retriever(store=file, embedder=False) as store:
        turns = zip(ids, chat(*talk("pond", len(ids))), strict=True)
        store.add_many(
            {"id": name, "text": one["content"], "speaker": one["role"], "session": "s"}
            for name, one in turns
        )
        with store_of(store).database.writing() as db:
            adoption.adopt(ScopeWriter(db, "default", create=False))
    return dict(sql(file, "SELECT state, count(*) FROM items GROUP BY state"))


def test_ids_that_only_look_like_those_of_observed_turns_mean_no_deletion(file):
    assert record_of([f"1712345678-{n}" for n in (5, 6, 7)], file) == {items.State.TOUCHED: 3}


def test_a_far_position_makes_a_bounded_number_of_rows(file, monkeypatch):
    monkeypatch.setattr(adoption, "_TURNS_AT_ONCE", 50)
    first = xxh3_64_hexdigest(f"s\0user\0{talk('pond')[0]}".encode())[:10]
    assert record_of([f"{first}-9999999"], file)[items.State.DELETED] == 51

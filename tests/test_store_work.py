"""The work of a call does not grow with the store. It is counted in SQLite's own steps."""

import pytest
from stores import open_store
from support import sql

from retrieval.retriever import store_of
from retrieval.store import catalog
from retrieval.store.reader import ScopeReader


def steps(store, call):
    """An in-memory store has one connection, so every statement of the call is counted."""
    taken = []
    with store_of(store).database.reading() as db:
        db.set_progress_handler(lambda: taken.append(None), 1)
    call(store)
    db.set_progress_handler(None, 1)
    return len(taken)


def reading(read):
    def call(store):
        with store_of(store).database.reading() as db:
            assert read(ScopeReader(db, "default"))

    return call


@pytest.fixture(scope="module")
def small_and_large():
    def filled(size):
        store = open_store(None)
        store.add("a standing fact", id="0", pinned=True, session="short")
        store.add("A long document. " * 4 * size, id="long")
        store.add("the start of a chain", id="1")
        chain = ({"id": str(n), "supersedes": str(n - 1)} for n in range(2, size))
        store.add_many({"text": "note", "session": "long", **links} for links in chain)
        store.add("the end of the chain", id="last", supersedes=str(size - 1))
        store.add_many({"text": "note", "scope": f"user/{n}"} for n in range(size))
        store.add("note", scope="team/a")
        return store

    return filled(40), filled(800)


CALLS = {
    "superseding the end of a chain": lambda store: store.add("next", supersedes="last"),
    "linking to it afterwards": lambda store: store.update(store.add("next"), supersedes="last"),
    "correcting it": lambda store: store.update("last", importance=0.5),
    "reading many by id": lambda store: store.visible(map(str, range(30))),
    "deleting many": lambda store: store.delete(store.add_many(["note"] * 30)),
    "many vectors": reading(lambda scope: scope.vectors(range(2, 32), 30).any()),
    "catching up": reading(lambda scope: not list(scope.written_since(scope.revision))),
    "the pinned memories": reading(lambda scope: scope.pinned()),
    "the end of a short session": reading(lambda scope: scope.in_session("short", 5)),
    "the end of a long session": reading(lambda scope: scope.in_session("long", 5)),
    "one passage's token data": reading(lambda scope: all(scope.tokens([(1, 1), (0, 0)]))),
    "the scopes under a prefix": reading(
        lambda scope: catalog.scope_names(scope.db, "team/") == ["team/a"]
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_takes_no_more_steps_in_a_larger_store(small_and_large, name, monkeypatch):
    # Saving a snapshot is bounded by its block, which neither store fills.
    monkeypatch.setattr("retrieval.index.saved.due", lambda *_: [])
    small, large = (steps(store, CALLS[name]) for store in small_and_large)
    assert 0 < large <= 1.2 * small


def test_a_few_long_documents_get_a_snapshot(shared):
    with open_store(shared) as store:
        store.add("a short note")
        assert sql(shared, "SELECT through FROM snapshots") == []
        store.add("A sentence of a long document. " * 3000)
        assert sql(shared, "SELECT through FROM snapshots") == [(2,)]
        # These are few beside the document, so the snapshot is not written again for them.
        store.add("another short note")
        assert sql(shared, "SELECT through FROM snapshots") == [(2,)]


def test_scopes_are_listed_by_any_prefix(location):
    names = ["a", "a%", "aB", "ab", "b", "\ud7ff", "\ud7ffx", "\ue000", "\U0010ffff", "\U0010ffffx"]
    store = open_store(location)
    store.add_many({"text": "note", "scope": name} for name in names)
    with store_of(store).database.reading() as db:
        for prefix in ["", *names]:
            assert catalog.scope_names(db, prefix) == [
                one for one in names if one.startswith(prefix)
            ]

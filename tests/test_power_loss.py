"""A simulated power cut at every sync: what was synced stays, and the rest lands only in part."""

import pickle
import random

import pytest
from stores import open_store
from support import run_python

from retrieval.admin.verify import verify
from retrieval.retriever import store_of

# SQLite reaches its files through a table of functions, https://sqlite.org/c3ref/io_methods.html.
# This gives each file a copy of that table, in which a sync first notes what the files hold.
RECORDER = """
    import _sqlite3, ctypes, pickle
    from ctypes import CFUNCTYPE, c_int, c_void_p
    from pathlib import Path
    from stores import open_store
    from retrieval.store.sqlite import checkpoints

    # The files could not be noted in one state while another thread was writing to them.
    checkpoints._DELAY_SECONDS = 3600
    path, moments, kept, synced = Path(sys.argv[1]), [], [], {}
    store = open_store(path)
    store.add_many({"id": str(n), "text": f"note {n}"} for n in range(40))
    texts = lambda: {one.id: one.text for one in store.memories()}
    states = [texts()]
    store.close()
    both = path, Path(f"{path}-wal")
    files = lambda: {one.name: one.read_bytes() for one in both if one.exists()}
    synced |= files()

    library = ctypes.CDLL(getattr(_sqlite3, "__file__", None))
    if not hasattr(library, "sqlite3_vfs_find"):
        sys.exit(print("hidden"))
    library.sqlite3_vfs_find.restype = c_void_p
    vfs = (c_void_p * 6).from_address(library.sqlite3_vfs_find(None))
    Open = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_int, c_void_p)
    Sync = CFUNCTYPE(c_int, c_void_p, c_int)
    X_OPEN, X_SYNC, METHODS = 5, 5, 19
    real_open = Open(vfs[X_OPEN])

    @Open
    def opening(own, name, file, flags, flags_out):
        if (status := real_open(own, name, file, flags, flags_out)) or not name:
            return status
        table, name = c_void_p.from_address(file), Path(ctypes.string_at(name).decode()).name
        methods = (c_void_p * METHODS)(*(c_void_p * METHODS).from_address(table.value))
        real_sync = Sync(methods[X_SYNC])

        @Sync
        def sync(file, flags):
            moments.append((len(states) - 1, dict(synced), now := files()))
            synced[name] = now[name]
            return real_sync(file, flags)

        methods[X_SYNC], table.value = ctypes.cast(sync, c_void_p), ctypes.addressof(methods)
        kept.append((methods, sync))
        return status

    vfs[X_OPEN] = ctypes.cast(opening, c_void_p)
    with open_store(path) as store:
        for write in (
            lambda: store.add("one more", id="more"),
            lambda: store.add_many({"id": f"b{n}", "text": f"batch {n} " * 40} for n in range(30)),
            lambda: store.update("3", text="changed"),
            lambda: store.delete(["4", "b5", "more"]),
            lambda: store.add("in a vacant slot", id="last"),
            lambda: store.erase("default"),
        ):
            write()
            states.append(texts())
            moments.append((len(states) - 1, dict(synced), files()))
    Path(sys.argv[2]).write_bytes(pickle.dumps((states, moments)))
"""
SECTOR = 512


def after_a_power_cut(synced, written, chance):
    """Each sector that has not been synced is as it was or as it became, and so is the length."""
    size, share = len(chance.choice([synced, written])), chance.choice([0, 0.5, 0.95])
    old, new = synced.ljust(size, b"\0"), written + synced[len(written) :]
    sectors = range(0, size, SECTOR)
    return b"".join((new if chance.random() < share else old)[at : at + SECTOR] for at in sectors)[
        :size
    ]


def test_every_acknowledged_write_survives_and_no_other_is_half_made(file, tmp_path):
    if run_python(RECORDER, file, tmp_path / "moments").stdout:
        pytest.skip("This Python hides SQLite's functions, so its syncs cannot be watched.")
    states, moments = pickle.loads((tmp_path / "moments").read_bytes())
    assert len(moments) > 2 * len(states)
    chance = random.Random(0)
    for number, (acknowledged, synced, written) in enumerate(moments * 2):
        (folder := tmp_path / str(number)).mkdir()
        for name, content in written.items():
            (folder / name).write_bytes(after_a_power_cut(synced.get(name, b""), content, chance))
        with open_store(folder / "m.db") as store:
            assert {one.id: one.text for one in store.memories()} in states[acknowledged:][:2]
            assert verify(store_of(store))["problems"] == []

"""Crashes, other processes, threads, forks and bad disks."""

import os
import shutil
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from retrieval.eval.soak import soak
from support import WordEmbedder, ids, python_command, run_python, texts

from retrieval import Retriever, StoreError
from retrieval.index.postings import term_key


def open_store(path, **options):
    return Retriever(store=path, embedder=WordEmbedder(), **options)


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_killed_writers_lose_nothing(shared):
    acknowledged, problems = soak(shared, kills=12)
    assert acknowledged > 0 and problems == []


@pytest.fixture
def crashed(tmp_path):
    """A store whose writer died with writes in both the file and the log."""
    program = """
        import os
        from support import WordEmbedder
        from retrieval import Retriever
        with Retriever(store=sys.argv[1], embedder=WordEmbedder()) as store:
            store.add_many(f"early note {number}" for number in range(2000))
        store = Retriever(store=sys.argv[1], embedder=WordEmbedder())
        for number in range(30):
            store.add(f"late note {number}")
        os._exit(0)
    """
    run_python(program, tmp_path / "m.db")
    assert set(files(tmp_path)) == {"m.db", "m.db-wal", "m.db-shm"}
    return tmp_path / "m.db"


def cut_in_half(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize("ending", ["", "-wal"])
def test_primary_data_cut_in_half_raises_and_is_left_alone(crashed, ending):
    cut_in_half(crashed.with_name(crashed.name + ending))
    remains = files(crashed.parent)
    for read_only in (False, True):
        with pytest.raises(StoreError, match=r"cut short|damaged"):
            open_store(crashed, read_only=read_only)
    assert all(files(crashed.parent)[name] == remains[name] for name in ("m.db", "m.db-wal"))


def test_derived_data_cut_in_half_is_rebuilt(crashed):
    cut_in_half(crashed.with_name("m.db-shm"))
    assert open_store(crashed).count() == 2030


def test_a_frame_that_was_never_committed_is_no_damage(crashed):
    with crashed.with_name("m.db-wal").open("ab") as log:
        log.write(b"torn" * 100)
    assert open_store(crashed).count() == 2030


@pytest.mark.parametrize("share", [0.5, 0.001, 0.0001])
def test_a_closed_store_that_is_cut_raises(tmp_path, share):
    with open_store(tmp_path / "m.db") as store:
        store.add_many(f"note {number}" for number in range(500))
    os.truncate(tmp_path / "m.db", int((tmp_path / "m.db").stat().st_size * share))
    remains = files(tmp_path)["m.db"]
    with pytest.raises(StoreError, match="damaged"):
        open_store(tmp_path / "m.db")
    assert files(tmp_path)["m.db"] == remains


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 4", "has format 4"),
        ("PRAGMA application_id = 7", "another program's"),
    ],
)
def test_a_newer_or_foreign_database_is_refused_untouched(tmp_path, statement, message):
    open_store(tmp_path / "m.db").close()
    with closing(sqlite3.connect(tmp_path / "m.db")) as db:
        db.execute(statement)
    before = files(tmp_path)
    with pytest.raises(StoreError, match=message):
        open_store(tmp_path / "m.db")
    assert files(tmp_path) == before


@pytest.mark.parametrize("content", [b"x", b"Dear diary, " * 500])
def test_a_file_that_is_no_database_is_refused_untouched(tmp_path, content):
    (tmp_path / "diary").write_bytes(content)
    with pytest.raises(StoreError, match="not a memsift store"):
        open_store(tmp_path / "diary")
    assert files(tmp_path) == {"diary": content}


def test_a_full_disk_undoes_the_write_and_the_store_goes_on(tmp_path):
    program = """
        import resource, signal
        from support import WordEmbedder
        from retrieval import Retriever, StoreError
        store = Retriever(["kept"], store=sys.argv[1], embedder=WordEmbedder())
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, usual[1]))
        try:
            store.add_many(f"note {number} " * 50 for number in range(3000))
        except StoreError as error:
            print(error)
        assert [hit.text for hit in store.search("note")] == ["kept"]
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        store.add("after")
    """
    assert "disk" in run_python(program, tmp_path / "m.db").stdout
    assert texts(open_store(tmp_path / "m.db").memories()) == ["kept", "after"]


def test_a_file_without_write_permission_can_be_read(tmp_path):
    Retriever(["a note"], store=tmp_path / "m.db", embedder=False).close()
    (tmp_path / "m.db").chmod(0o444)
    tmp_path.chmod(0o555)
    program = """
        from retrieval import Retriever, StoreError
        assert Retriever(store=sys.argv[1], read_only=True).search("note")[0].text == "a note"
        try:
            Retriever(store=sys.argv[1]).add("more")
        except StoreError as error:
            print(error)
    """
    command = python_command(program, tmp_path / "m.db")
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("root ignores permissions, and setpriv is not here to drop that right.")
        command = ["setpriv", "--bounding-set=-dac_override", *command]
    done = subprocess.run(command, capture_output=True, text=True)
    tmp_path.chmod(0o700)
    assert "read-only" in done.stdout and "read_only=True" in done.stdout, done.stdout + done.stderr


def test_four_processes_write_to_one_scope(shared):
    reader = open_store(shared)
    doomed, *_ = reader.add_many(f"old{number}" for number in range(950))
    assert ids(reader.search("old0", 1)) == [doomed]
    program = """
        from support import WordEmbedder
        from retrieval import Retriever
        store = Retriever(store=sys.argv[1], embedder=WordEmbedder())
        for number in range(50):
            store.add(f"new{sys.argv[2]}x{number}")
    """
    writers = [subprocess.Popen(python_command(program, shared, n)) for n in range(4)]
    assert [writer.wait(120) for writer in writers] == [0] * 4
    assert reader.count() == 1150
    for text in (f"new{writer}x{number}" for writer in range(4) for number in range(50)):
        assert [reader.search(text, 1, mode=mode)[0].text for mode in ("dense", "lexical")] == [
            text
        ] * 2
    open_store(shared).delete(doomed)
    assert doomed not in reader.search("old0").pool


def test_processes_can_create_a_store_together(shared):
    program = """
        from retrieval import Retriever
        Retriever(store=sys.argv[1], embedder=False).add("mine")
    """
    writers = [subprocess.Popen(python_command(program, shared)) for _ in range(4)]
    assert [writer.wait(120) for writer in writers] == [0] * 4
    assert Retriever(store=shared).count() == 4


def test_eight_threads_search_while_one_writes(store):
    store.add_many({"id": str(number), "text": f"note {number}"} for number in range(60))
    done = threading.Event()

    def search():
        hits = []
        while not done.wait(0.002):
            hits += store.search("note")
        return hits

    with ThreadPoolExecutor(8) as pool:
        searches = [pool.submit(search) for _ in range(8)]
        try:
            for number in range(60, 100):
                store.add(f"note {number}", id=str(number))
                store.delete(str(number - 60))
        finally:
            done.set()
    hits = [hit for one in searches for hit in one.result()]
    assert hits and all(hit.text == f"note {hit.id}" for hit in hits)


@pytest.mark.parametrize("large", [20_000, 50])
def test_a_forked_child_searches_and_writes(location, large):
    program = """
        import os, signal
        from retrieval import Retriever
        from retrieval.index import snapshot
        snapshot.LARGE = int(sys.argv[2])
        path = None if sys.argv[1] == "None" else sys.argv[1]
        store = Retriever([f"kettle {number}" for number in range(80)], store=path, rerank=True)
        store.search("kettle")
        if (child := os.fork()) == 0:
            signal.alarm(10)
            store.add_many(["a violin", "a cello"])
            results = store.search("fiddle")
            assert results[0].text == "a violin" and results.rerank.scores
            sys.exit(0)
        assert os.waitpid(child, 0)[1] == 0
        assert store.count() == (82 if path else 80)
    """
    assert run_python(program, location, large, timeout=60).stdout == ""


@pytest.mark.parametrize("how", ["delete", "erase", "update", "source"])
def test_what_is_erased_is_in_no_file(tmp_path, how):
    store, other = open_store(tmp_path / "m.db"), open_store(tmp_path / "m.db")
    store.add("source", id="source")
    fields = {"speaker": "zq81kkv", "session": "zq81kkv", "metadata": {"zq81kkv": 1}}
    store.add("canary zq81kkv", id="c", derived_from="source", **fields)
    store.add_many(f"note {number}" for number in range(300))
    assert ids(other.search("zq81kkv", mode="lexical")) == ["c"]
    vector = WordEmbedder().embed_query("zq81kkv: canary zq81kkv")
    halves = (vector / np.linalg.norm(vector)).astype("<f2").tobytes()
    traces = [b"zq81kkv", halves[:16], np.int64(term_key("zq81kkv")).tobytes()]

    def found():
        # In another process: closing a file here would drop this process's locks on it.
        program = """
            from pathlib import Path
            print(b"".join(path.read_bytes() for path in Path(sys.argv[1]).iterdir()).hex())
        """
        content = bytes.fromhex(run_python(program, tmp_path).stdout)
        return [trace in content for trace in traces]

    assert found() == [True] * 3
    {
        "delete": lambda: store.delete("c"),
        "erase": lambda: store.erase("default"),
        "update": lambda: store.update("c", text="clean", **dict.fromkeys(fields)),
        "source": lambda: store.update("source", text="changed"),
    }[how]()
    assert found() == [False] * 3
    assert other.search("zq81kkv", mode="lexical") == []

"""A file's write-ahead log: backups, checkpoints, and readers that may not write."""

import json
import os
import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing, contextmanager, suppress

import pytest
from old_stores import restore
from servers import wait_until
from stores import bytes_of
from support import python_command, run_python, sql

from retrieval import Retriever, StoreError
from retrieval.store.reader import ScopeReader


def open_store(path, **options):
    return Retriever(store=path, embedder=False, **options)


def crash_after(path, *batches):
    """Leaves the last of these batches of notes in the log."""
    program = """
        import os
        from retrieval import Retriever
        store = Retriever(store=sys.argv[1], embedder=False)
        for size in map(int, sys.argv[2:]):
            store.add_many({"text": "later", "metadata": {"a": "x" * 5000}} for _ in range(size))
        os._exit(0)
    """
    run_python(program, path, *batches)


def assert_refused_untouched(path):
    log = path.with_name("m.db-wal")
    before = path.read_bytes(), log.read_bytes()
    for read_only in (False, True):
        with pytest.raises(StoreError, match=r"m\.db-wal .*delete m\.db-wal and m\.db-shm"):
            open_store(path, read_only=read_only)
    assert (path.read_bytes(), log.read_bytes()) == before


@pytest.mark.parametrize("kind", ["backup", "backup that was used", "plain copy", "other store"])
def test_a_backup_beside_the_log_of_a_crashed_store_is_refused(memsift, file, tmp_path, kind):
    backup = tmp_path / "b.db"
    for path in [file, backup][: 1 + (kind == "other store")]:
        with open_store(path) as store:
            store.add_many(f"note {n}" for n in range(300))
    if kind.startswith("backup"):
        memsift("backup", backup, "--store", file)
    if kind == "backup that was used":
        open_store(backup).close()
    if kind == "plain copy":
        shutil.copy(file, backup)
    # A plain copy is the very file that the first log begins with. A large write ends that log.
    crash_after(file, *[900] * (kind == "plain copy"), 20)
    shutil.copy(backup, file)
    assert_refused_untouched(file)
    for ending in ("-wal", "-shm"):
        file.with_name(file.name + ending).unlink()
    assert open_store(file).count() == 300
    memsift("verify", "--store", file)


def test_a_backup_of_an_earlier_format_is_refused_beside_a_later_log(file):
    backup = restore("sources-2", file, None).read_bytes()
    crash_after(file, 20)
    file.write_bytes(backup)
    assert_refused_untouched(file)


def test_a_crashed_store_that_is_moved_with_its_log_opens_whole(file, tmp_path_factory):
    crash_after(file, 900, 20)
    moved = shutil.copytree(file.parent, tmp_path_factory.mktemp("moved") / "store")
    assert open_store(moved / "m.db").count() == 920


def test_the_file_alone_soon_holds_all_that_an_open_store_was_given(file):
    def count_in_file():
        db = sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)
        with closing(db), suppress(sqlite3.DatabaseError):
            return db.execute("SELECT count(*) FROM memories").fetchone()[0]

    with open_store(file) as store:
        for number in range(20):
            store.add(f"note {number}")
        wait_until(lambda: count_in_file() == 20)


def test_a_program_that_ends_without_closing_leaves_only_the_file(file):
    run_python(
        "import retrieval; s = retrieval.Retriever(store=sys.argv[1], embedder=False); s.add('a')",
        file,
    )
    assert [*file.parent.iterdir()] == [file]


def test_no_writer_can_commit_while_a_checkpoint_begins(file, monkeypatch):
    """Before SQLite 3.51.3, that can lose committed writes."""
    connect, could_write = sqlite3.connect, []

    def look(statement):
        if "wal_checkpoint" in statement:
            with closing(connect(file, timeout=0, isolation_level=None)) as rival:
                try:
                    could_write.append(bool(rival.execute("BEGIN IMMEDIATE")))
                except sqlite3.OperationalError:
                    could_write.append(False)

    def watched(*given, **options):
        opened.append(db := connect(*given, **options))
        db.set_trace_callback(look)
        return db

    opened = []
    monkeypatch.setattr(sqlite3, "connect", watched)
    with open_store(file) as store:
        store.delete(store.add("a note"))
        store.add_many({"text": "note", "metadata": {"a": "x" * 50_000}} for _ in range(100))
        assert opened[0].execute("PRAGMA wal_autocheckpoint").fetchall() == [(0,)]
        assert file.with_name("m.db-wal").stat().st_size < 1 << 20
    assert len(could_write) >= 2 and not any(could_write)


def test_a_delete_clears_the_log_while_others_read_and_write_without_pause(file, caplog):
    done = threading.Event()

    def keep(call):
        while not done.is_set():
            call()

    with open_store(file) as store, open_store(file) as other:
        store.add_many(f"note {n}" for n in range(200))
        calls = [other.memories, other.memories, lambda: other.add("more", scope="other")]
        threads = [threading.Thread(target=keep, args=[call]) for call in calls]
        for thread in threads:
            thread.start()
        try:
            for number in range(4):
                store.delete(store.add(f"zq{number}kv"))
                assert caplog.text == "" and f"zq{number}kv".encode() not in bytes_of(file.parent)
        finally:
            done.set()
            for thread in threads:
                thread.join()


@contextmanager
def account_that_obeys_permissions(path):
    """Evaluates expressions in another process, and gives their values or their errors."""
    program = """
        import json
        from retrieval import Retriever, StoreError
        path = sys.argv[1]
        for line in sys.stdin:
            try:
                answer = eval(line)
            except StoreError as error:
                answer = str(error)
            print(json.dumps(answer, default=str), flush=True)
    """
    command = python_command(program, path)
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("root ignores permissions, and setpriv is not here to drop that right.")
        command = ["setpriv", "--bounding-set=-dac_override", *command]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:

        def evaluate(expression):
            print(expression, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield evaluate


def permit(folder, is_writable, *, with_folder=True):
    folder.chmod(0o700 if is_writable or not with_folder else 0o500)
    for path in folder.iterdir():
        path.chmod(0o600 if is_writable else 0o400)


@pytest.mark.parametrize("with_folder", [True, False])
def test_a_reader_that_may_not_write_follows_the_owner_and_leaves_no_file(file, with_folder):
    with open_store(file) as owner:
        owner.add_many({"id": str(n), "text": f"note w{n}"} for n in range(300))
    state = "[r.count(), len(r.memories()), len(r.search('w5 w6', mode='lexical'))]"
    with account_that_obeys_permissions(file) as reader:
        permit(file.parent, False, with_folder=with_folder)
        reader("(r := Retriever(store=path, read_only=True))")
        assert reader(state) == [300, 300, 2] and [*file.parent.iterdir()] == [file]
        permit(file.parent, True)
        with open_store(file) as owner:
            owner.delete("5")
            owner.add_many(f"later note {n}" for n in range(500))
        permit(file.parent, False, with_folder=with_folder)
        assert reader(state) == [799, 799, 1] and [*file.parent.iterdir()] == [file]
        permit(file.parent, True)
        with open_store(file) as owner:
            owner.delete("6")
            owner.add("still in the log")
            permit(file.parent, False, with_folder=with_folder)
            assert reader(state) == [799, 799, 0]
            permit(file.parent, True)


def test_a_read_without_locks_runs_again_if_the_file_changes_under_it(file, monkeypatch):
    with open_store(file) as owner:
        owner.add("a note")
    counts, count = [], ScopeReader.count

    def overtaken(scope):
        counts.append(count(scope))
        if len(counts) == 1:
            with open_store(file) as owner:
                owner.add("another")
        return counts[-1]

    monkeypatch.setattr(os, "access", lambda *_: False)
    monkeypatch.setattr(ScopeReader, "count", overtaken)
    assert (open_store(file, read_only=True).count(), counts) == (2, [1, 2])


def test_files_of_another_account_that_lock_the_owner_out_are_named(file):
    open_store(file).close()
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as reader:
        reader.execute("SELECT * FROM settings")
    file.with_name("m.db-shm").chmod(0o400)
    with account_that_obeys_permissions(file) as owner:
        said = owner("Retriever(store=path, embedder=False).add('a note')")
    assert "m.db-shm, which this account may not write" in said
    assert sql(file, "SELECT * FROM memories") == []

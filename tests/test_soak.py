"""The soak passes on a sound store, and reports each kind of fault that is planted in one."""

import re
import shlex
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from retrieval.eval.soak.__main__ import main
from retrieval.eval.soak.ledger import Ledger
from retrieval.eval.soak.model import SHARED_SCOPE, Contested, Note, State, Write
from retrieval.eval.soak.plan import Planner
from retrieval.eval.soak.run import Soak
from retrieval.eval.soak.traces import find_in_files, traces_of
from retrieval.eval.soak.writer import Outcome, look, open_store
from servers import Postgres, url

from retrieval import Retriever
from retrieval.formats import import_file


class Forgetful(Retriever):
    def observe(self, messages, *, scope, **options):
        ids = super().observe(messages, scope=scope, **options)
        self.delete(ids[-1:], scope=scope)
        return ids


class Reviving(Retriever):
    def delete(self, ids, *, scope, **options):
        old = [self.get(name, scope=scope) for name in ids[:1]]
        count = super().delete(ids, scope=scope, **options)
        self.add_many(old)
        return count


class Hoarding(Retriever):
    """Keeps a copy of each fact in a table that no delete reaches."""

    def __init__(self, *, store, **options):
        super().__init__(store=store, **options)
        self.path = store

    def add_many(self, items, *, scope):
        ids = super().add_many(items, scope=scope)
        with closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as db:
            db.execute("CREATE TABLE IF NOT EXISTS hoard (text)")
            db.execute("INSERT INTO hoard VALUES (?)", [repr(items)])
        return ids


class Guessing(Retriever):
    """Takes any turn that it does not hold for a new one, even if that was deleted."""

    def observe(self, messages, *, scope, session, **options):
        ids = super().observe(messages, scope=scope, session=session, **options)
        held = {one.text.split()[0] for one in self.memories(scope=scope)}
        for one in messages:
            if one["content"].split()[0] not in held:
                self.add(one["content"], speaker=one["role"], session=session, scope=scope)
        return ids


class Overwriting(Retriever):
    """Knows a folder only by its name."""

    def import_file(self, path, **options):
        if path.name == "notes":
            path = shutil.copytree(path, path.parents[1] / "notes", dirs_exist_ok=True)
        return import_file(self, path, **options)


@pytest.mark.parametrize(
    ("opener", "kind", "seed", "finding"),
    [
        (Forgetful, "file", 1, "is lost"),
        # In a file, the scan of its bytes would find a revived memory before the model did.
        (Reviving, "database", 1, "is there, but was deleted"),
        (Hoarding, "file", 1, "is still in the files"),
        (Guessing, "file", 16, r"After observe .* is there, but was deleted"),
        (Overwriting, "file", 68, r"After import_file .* is lost"),
    ],
)
def test_a_planted_fault_is_reported(opener, kind, seed, finding, monkeypatch, request):
    """Each seed is one that reaches its fault within a few writes."""
    # An injected fault could stop a planted one halfway, and so change what is found.
    monkeypatch.setattr(Soak, "_with_fault", lambda _, order: order)
    monkeypatch.setattr("retrieval.eval.soak.run._WRITES_IN_A_LIFE", (200, 200))
    problems = Soak(request.getfixturevalue(kind), seed, opener=opener).run(kills=1)
    assert re.search(finding, "\n".join(problems)), problems


NOTES = [Note("soak-0", f"w0n{number} t000000{number} words") for number in (1, 2)]


def begun(call, after):
    planner = Planner(0, 0, Contested(), Path())
    planner.plan = lambda *_: Write(call, {}, after)
    (ledger := Ledger(planner, Counter())).begin()
    return ledger


@pytest.mark.parametrize(
    ("call", "ending", "stored", "finding"),
    [
        ("observe", "killed", [], None),
        ("observe", "killed", NOTES, None),
        ("observe", "killed", NOTES[:1], "w0n1 is there, but was deleted or never written"),
        ("observe", "refused", [], None),
        ("observe", "refused", NOTES, "w0n2 is there, but was deleted or never written"),
        ("observe", "acknowledged", [], "w0n1 is lost"),
        ("observe", "acknowledged", NOTES + NOTES[:1], "w0n1 is stored 2 times"),
        ("observe", "acknowledged", [NOTES[0]._replace(pinned=True)], "w0n1 differs in pinned"),
        ("import_file", "killed", NOTES[:1], None),
        ("import_file", "refused", NOTES[:1], None),
        ("import_file", "killed", NOTES[:1] * 2, "w0n1 is stored 2 times"),
        ("import_file", "acknowledged", NOTES[:1], "w0n2 is lost"),
    ],
)
def test_a_write_is_judged_by_how_it_ended(call, ending, stored, finding):
    ledger = begun(call, State().take(NOTES))
    assert ledger.end(Outcome(ending), None, is_disk_full=True) == []
    with open_store(Retriever, None) as store:
        for note in stored:
            store.add(note.text, scope=note.scope, pinned=note.pinned)
        sight = look(store, *ledger.look(is_audit=True))
    problems = ledger.settle(sight)
    assert finding in "\n".join(problems) if finding else problems == []


def test_a_memory_that_is_listed_but_not_found_or_found_but_not_listed_is_reported():
    ledger = begun("add", State().put(NOTES[:1]))
    ledger.end(Outcome("acknowledged"), None, is_disk_full=False)
    with open_store(Retriever, None) as store:
        store.add(NOTES[1].text, scope="soak-0")
        sight = look(store, "w0n", ["soak-0"], [note.marker for note in NOTES])
    problems = "\n".join(ledger.settle(sight._replace(notes=NOTES[:1])))
    assert "w0n1 is not found in the mode dense" in problems
    assert "w0n1 is missing from the prompt" in problems
    assert "shows t0000002, which is erased" in problems


def test_a_refusal_needs_a_full_disk():
    ledger = begun("add", State())
    [problem] = ledger.end(Outcome("refused", error="It is locked."), None, is_disk_full=False)
    assert problem.endswith("Nothing explains the error: It is locked.")


def test_what_writers_race_to_store_must_be_whole_and_there_once():
    def problems(stored):
        contested = Contested()
        contested.doubtful.append(set(NOTES))
        return contested.settle(stored)

    assert problems([]) == problems(NOTES) == []
    assert problems(NOTES[:1]) == ["w0n1 is there, but was deleted or never written."]
    assert problems(NOTES + NOTES[1:]) == ["w0n2 is stored 2 times."]


def test_the_scan_sees_every_kind_of_trace(file):
    fields = {"speaker": "f0000002", "session": "f0000003", "tags": ("f0000004",)}
    note = Note(SHARED_SCOPE, "w0n1 t0000001 words", remark="f0000005", **fields)
    with open_store(Retriever, file) as store:
        store.add(note.text, metadata={"remark": note.remark}, **fields)
        # Index terms are saved only once there are enough memories for a snapshot.
        store.add_many(f"note {number}" for number in range(20))
    traces = traces_of([note])
    assert len(traces) == 8 and find_in_files(file, traces) == traces.keys()


def test_writers_carry_on_through_a_crash_of_the_server(monkeypatch):
    monkeypatch.setattr("retrieval.eval.soak.run._WRITES_BETWEEN_RESTARTS", 4)
    with Postgres() as server:
        run = Soak(url(server.port), restart=lambda: (server.kill(), server.start()))
        assert run.run(kills=2, restarts=1) == []
    assert (run.tally["kills"], run.tally["restarts"]) == (2, 1)


def test_the_command_reports_what_it_did_and_leaves_a_used_store_alone(file):
    arguments = ["--kills", "2", "--seed", "1", "--store", str(file)]
    first = CliRunner().invoke(main, arguments)
    assert first.exit_code == 0 and first.output.startswith("2 writers were killed"), first.output
    with open_store(Retriever, file) as store:
        store.add("Somebody's memory")
    before = file.read_bytes()
    second = CliRunner().invoke(main, arguments)
    assert second.exit_code == 1 and "needs an empty store" in second.output
    assert file.read_bytes() == before


def test_the_command_runs_the_restart_command(database, tmp_path, monkeypatch):
    monkeypatch.setattr("retrieval.eval.soak.run._WRITES_IN_A_LIFE", (1, 1))
    monkeypatch.setattr("retrieval.eval.soak.run._WRITES_BETWEEN_RESTARTS", 1)
    command = f"echo ran >> {shlex.quote(str(tmp_path / 'log'))}"
    options = ["--kills", "1", "--restarts", "1", "--restart-command", command]
    assert CliRunner().invoke(main, options).exit_code == 2
    done = CliRunner().invoke(main, [*options, "--store", database])
    assert done.exit_code == 0, done.output
    assert (tmp_path / "log").read_text() == "ran\n"

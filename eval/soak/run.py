"""Start the writers, put faults in their way, kill them, and audit the store."""

import multiprocessing
import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from retrieval.eval.soak.ledger import Ledger
from retrieval.eval.soak.model import SHARED_SCOPE, Contested
from retrieval.eval.soak.plan import CONTESTED_PREFIX
from retrieval.eval.soak.writer import (
    Look,
    Opener,
    Order,
    Outcome,
    Sight,
    await_commits,
    look,
    open_store,
    serve,
)

from retrieval.admin.verify import verify
from retrieval.retriever import Retriever, store_of

_WRITERS = 3
_MOST_WRITES_IN_A_LIFE = 24
_WRITES_BETWEEN_RESTARTS = 10
_INTERRUPTED_SHARE, _FULL_DISK_SHARE, _KILLED_OPENING_SHARE = 0.15, 0.1, 0.05
_HUNG_SECONDS = 120
"""Longer than any wait that the library allows itself."""


@dataclass
class _Life:
    ledger: Ledger
    process: BaseProcess
    pipe: Connection
    writes_left: int
    order: Order | None = None
    """The write that is under way."""
    has_opened: bool = False


class Soak:
    """Goes in rounds. The writers are killed one by one, and then the store is audited.

    location: a file, or the URL of a database. It must hold no memories.
    restart: restarts the database's server, and returns when it answers again.
    opener: makes the writers' Retrievers. It is sent to other processes, so it must pickle.
    """

    def __init__(
        self,
        location: Path | str,
        seed: int = 0,
        *,
        restart: Callable[[], object] | None = None,
        opener: Opener = Retriever,
    ) -> None:
        self.tally: Counter[str] = Counter()
        self._file = None if "://" in str(location) else Path(location)
        self._location, self._restart, self._opener = self._file or location, restart, opener
        self._chance, self._contested = random.Random(seed), Contested()
        self._ledgers = [Ledger(at, seed, self._contested, self.tally) for at in range(_WRITERS)]
        self._seconds: dict[str, float] = defaultdict(lambda: 0.01)
        """How long each call last took, so that faults can be aimed at all of its parts."""
        self._lives: dict[Connection, _Life] = {}
        self._problems: list[str] = []

    def run(self, kills: int, restarts: int = 0) -> list[str]:
        """What was found wrong. It stops at the first finding, since the model is then void."""
        if restarts and self._restart is None:
            raise ValueError("Restarts need a way to restart the server.")
        with open_store(Retriever, self._location) as retriever:
            if retriever.scopes():
                raise ValueError("The soak erases what it likes, so it needs an empty store.")
        rounds = -(-kills // _WRITERS)
        for number in range(1, rounds + 1):
            try:
                self._start(min(_WRITERS, kills - self.tally["kills"]))
                self._drive(restarts * number // rounds)
            finally:
                for life in list(self._lives.values()):
                    self._bury(life)
            if not self._problems:
                self._audit()
            if self._problems:
                return self._problems
        if self._file is None:
            return []
        open_store(Retriever, self._file).close()
        return [one for ledger in self._ledgers for one in ledger.check_closed(self._file)]

    def _start(self, count: int) -> None:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["retrieval.eval.soak.writer", "retrieval.index.vectors"])
        for ledger in self._ledgers[:count]:
            ours, theirs = context.Pipe()
            process = context.Process(target=serve, args=(self._opener, self._location, theirs))
            process.start()
            theirs.close()
            writes = self._chance.randint(1, _MOST_WRITES_IN_A_LIFE)
            self._lives[ours] = life = _Life(ledger, process, ours, writes)
            # One always lives to write, so that the round can have its restarts.
            if len(self._lives) > 1 and self._chance.random() < _KILLED_OPENING_SHARE:
                self._kill(life, self._seconds["open"])

    def _drive(self, restarts: int) -> None:
        """Until all writers are dead. None is killed before there have been so many restarts."""
        restarting: Future[object] | None = None
        calm_since = self.tally["acknowledged"]
        with ThreadPoolExecutor(1) as background:
            while self._lives and not self._problems:
                if restarting and restarting.done():
                    restarting.result()
                    self.tally["restarts"] += 1
                    restarting, calm_since = None, self.tally["acknowledged"]
                is_owed = self.tally["restarts"] < restarts
                is_calm = self.tally["acknowledged"] >= calm_since + _WRITES_BETWEEN_RESTARTS
                # A Retriever does not wait for a server that has never answered it.
                is_open = all(life.has_opened for life in self._lives.values())
                if self._restart and is_owed and is_calm and is_open and not restarting:
                    restarting = background.submit(self._restart)
                ready = wait(list(self._lives), _HUNG_SECONDS)
                if not ready:
                    self._problems.append(f"No writer has answered for {_HUNG_SECONDS} s.")
                for life in [life for pipe, life in self._lives.items() if pipe in ready]:
                    self._hear(life, may_kill=not is_owed)

    def _hear(self, life: _Life, *, may_kill: bool) -> None:
        try:
            message = life.pipe.recv()
        except (EOFError, OSError):
            self._bury(life)
            self._problems.append(f"A writer failed by itself, in {life.order or 'a read'}.")
            return
        if isinstance(message, Outcome):
            self._end(life, message)
            life.pipe.send(life.ledger.look())
            return
        if isinstance(message, Sight):
            self._problems += life.ledger.settle(message)
        life.has_opened = True
        if self._problems:
            return
        write = life.ledger.begin()
        life.order, life.writes_left = Order(write.call, write.arguments), life.writes_left - 1
        is_last = life.writes_left <= 0 and may_kill
        if not is_last:
            life.order = self._with_fault(life.order)
        life.pipe.send(life.order)
        if is_last:
            self._kill(life, self._seconds[write.call])

    def _with_fault(self, order: Order) -> Order:
        chance, draw = self._chance, self._chance.random()
        if draw < _INTERRUPTED_SHARE:
            return order._replace(interrupt_after=chance.uniform(1e-5, self._seconds[order.call]))
        if self._file and draw < _INTERRUPTED_SHARE + _FULL_DISK_SHARE:
            # A low limit stops the log part of the way. A high one stops only its checkpoint.
            most = chance.choice([200_000, self._file.stat().st_size])
            return order._replace(file_limit=chance.randrange(most))
        return order

    def _end(self, life: _Life, outcome: Outcome) -> None:
        order, life.order = life.order, None
        assert order is not None
        if outcome.seconds:
            self._seconds[order.call] = outcome.seconds
        is_disk_full = order.file_limit is not None
        self._problems += life.ledger.end(outcome, self._file, is_disk_full=is_disk_full)

    def _kill(self, life: _Life, within: float) -> None:
        time.sleep(self._chance.uniform(0, within))
        if not life.process.is_alive():
            self._problems.append(f"A writer failed by itself, in {life.order or 'opening'}.")
        life.process.kill()
        life.process.join()
        self.tally["kills"] += 1
        if life.order:
            outcome = Outcome("killed")
            with suppress(EOFError, OSError):
                outcome = life.pipe.recv()
            self._end(life, outcome)
        self._bury(life)

    def _bury(self, life: _Life) -> None:
        life.process.kill()
        life.process.join()
        del self._lives[life.pipe]
        life.pipe.close()

    def _audit(self) -> None:
        """A file is opened read-only, so that the next writers find the log as it was left."""
        with open_store(Retriever, self._location, read_only=bool(self._file)) as retriever:
            if self._file is None:
                await_commits(retriever)
            for ledger in self._ledgers:
                self._problems += ledger.settle(look(retriever, ledger.look(is_audit=True)))
            contested = look(retriever, Look(CONTESTED_PREFIX, (SHARED_SCOPE,), []))
            self._problems += self._contested.settle(contested.notes)
            report = verify(store_of(retriever))
        self._problems += report["problems"]
        self._problems += [f"The snapshot {one} is damaged." for one in report["damaged_snapshots"]]
        expected = len(self._contested.sure) + sum(len(one.state) for one in self._ledgers)
        if report["memories"] != expected:
            self._problems.append(f"There are {report['memories']} memories, and not {expected}.")


def soak(path: Path | str, kills: int, seed: int = 0) -> tuple[int, list[str]]:
    """How many writes were acknowledged, and what was found wrong."""
    run = Soak(path, seed)
    problems = run.run(kills)
    return run.tally["acknowledged"], problems

"""Start the writers, put faults in their way, kill them, and audit the store."""

import asyncio
import multiprocessing
import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from retrieval.eval.soak import writer
from retrieval.eval.soak.ledger import Ledger
from retrieval.eval.soak.model import SHARED_SCOPE, Contested
from retrieval.eval.soak.plan import Planner
from retrieval.eval.soak.writer import Opener, Order, Outcome, look, open_store

from retrieval.admin.verify import verify
from retrieval.retriever import Retriever, store_of

_WRITERS, _WRITES_IN_A_LIFE, _WRITES_BETWEEN_RESTARTS = 3, (1, 24), 10
_INTERRUPTED_SHARE, _FULL_DISK_SHARE, _KILLED_OPENING_SHARE = 0.15, 0.1, 0.05
_HUNG_SECONDS = 120
"""Longer than any wait that the library allows itself."""


@dataclass
class Soak:
    """Goes in rounds. The writers are killed one by one, and then the store is audited."""

    location: Path | str
    """A file, or the URL of a database. It must hold no memories."""
    seed: int = 0
    restart: Callable[[], object] | None = None
    """Restarts the database's server, and returns when it answers again."""
    opener: Opener = Retriever
    """Makes the writers' Retrievers. It is sent to other processes, so it must pickle."""

    def __post_init__(self) -> None:
        self.tally: Counter[str] = Counter()
        self.file = None if "://" in str(self.location) else Path(self.location)
        self.location = self.file or self.location
        self._chance, self._contested = random.Random(self.seed), Contested()
        self._seconds: dict[str, float] = defaultdict(lambda: 0.01)
        """How long each call last took, so that faults can be aimed at all of its parts."""
        self._problems: list[str] = []

    def run(self, kills: int, restarts: int = 0) -> list[str]:
        """What was found wrong. It stops at the first finding, since the model is then void."""
        if restarts and self.restart is None:
            raise ValueError("Restarts need a way to restart the server.")
        with open_store(Retriever, self.location) as retriever:
            if retriever.scopes():
                raise ValueError("The soak erases what it likes, so it needs an empty store.")
        rounds, contested = -(-kills // _WRITERS), self._contested
        with TemporaryDirectory() as folder:
            planners = [Planner(at, self.seed, contested, Path(folder)) for at in range(_WRITERS)]
            ledgers = [Ledger(one, self.tally) for one in planners]
            for number in range(1, rounds + 1):
                self._restarts = restarts * number // rounds
                asyncio.run(self._round(ledgers[: kills - self.tally["kills"]]))
                if problems := self._problems or self._audit(ledgers):
                    return problems
        if self.file is None:
            return []
        open_store(Retriever, self.file).close()
        return [problem for one in ledgers for problem in one.check_closed(self.file)]

    async def _round(self, ledgers: list[Ledger]) -> None:
        self._opening = len(ledgers)
        lives = asyncio.gather(*(self._live(one, one is ledgers[0]) for one in ledgers))
        calm = self.tally["acknowledged"] + _WRITES_BETWEEN_RESTARTS
        while self.restart and self.tally["restarts"] < self._restarts and not lives.done():
            await asyncio.sleep(0.01)
            # A Retriever does not wait for a server that has never answered it.
            if self.tally["acknowledged"] >= calm and not self._opening:
                await asyncio.to_thread(self.restart)
                self.tally["restarts"] += 1
                calm = self.tally["acknowledged"] + _WRITES_BETWEEN_RESTARTS
        await lives

    async def _live(self, ledger: Ledger, is_first: bool) -> None:
        """The first writer always lives to write, so that the round can have its restarts."""
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([writer.__name__, "retrieval.index.vectors"])
        pipe, theirs = context.Pipe()
        process = context.Process(target=writer.serve, args=(self.opener, self.location, theirs))
        process.start()
        theirs.close()
        left, order = self._chance.randint(*_WRITES_IN_A_LIFE), None
        try:
            if is_open := is_first or self._chance.random() >= _KILLED_OPENING_SHARE:
                await _answer(pipe)
            self._opening -= 1
            while is_open and not self._problems:
                order, left = Order(*ledger.begin()[:2]), left - 1
                if left <= 0 and self.tally["restarts"] >= self._restarts:
                    pipe.send(order)
                    break
                pipe.send(order := self._with_fault(order))
                self._end(ledger, order, await _answer(pipe))
                pipe.send(ledger.look())
                sight, order = await _answer(pipe), None
                self._problems += ledger.settle(sight)
            time.sleep(self._chance.uniform(0, self._seconds[order.call if order else "open"]))
            if not process.is_alive():
                raise EOFError
        except (EOFError, OSError):
            self._problems.append(f"A writer hung or failed, in {order or 'opening'}.")
        finally:
            process.kill()
            process.join()
        self.tally["kills"] += 1
        if order and not self._problems:
            outcome = Outcome("killed")
            with suppress(EOFError, OSError):
                outcome = pipe.recv()
            self._end(ledger, order, outcome)

    def _with_fault(self, order: Order) -> Order:
        chance, draw = self._chance, self._chance.random()
        if draw < _INTERRUPTED_SHARE:
            return order._replace(interrupt_after=chance.uniform(1e-5, self._seconds[order.call]))
        if self.file and draw < _INTERRUPTED_SHARE + _FULL_DISK_SHARE:
            # A low limit stops the log part of the way. A high one stops only its checkpoint.
            most = chance.choice([200_000, self.file.stat().st_size])
            return order._replace(file_limit=chance.randrange(most))
        return order

    def _end(self, ledger: Ledger, order: Order, outcome: Outcome) -> None:
        self._seconds[order.call] = outcome.seconds or self._seconds[order.call]
        self._problems += ledger.end(outcome, self.file, is_disk_full=order.file_limit is not None)

    def _audit(self, ledgers: list[Ledger]) -> list[str]:
        """A file is opened read-only, so that the next writers find the log as it was left."""
        with open_store(Retriever, self.location, read_only=bool(self.file)) as retriever:
            if self.file is None:
                writer.await_commits(retriever)
            contested = look(retriever, Contested.prefix, [SHARED_SCOPE], [])
            problems = self._contested.settle(contested.notes)
            for ledger in ledgers:
                problems += ledger.settle(look(retriever, *ledger.look(is_audit=True)))
            report = verify(store_of(retriever))
        problems += [f"The snapshot {one} is damaged." for one in report["damaged_snapshots"]]
        expected = len(self._contested.sure) + sum(len(one.state.notes) for one in ledgers)
        if report["memories"] != expected:
            problems.append(f"There are {report['memories']} memories, and not {expected}.")
        return [*problems, *report["problems"]]


async def _answer(pipe: Connection) -> Any:
    if not await asyncio.to_thread(pipe.poll, _HUNG_SECONDS):
        raise TimeoutError
    return pipe.recv()


def soak(path: Path | str, kills: int, seed: int = 0) -> tuple[int, list[str]]:
    """How many writes were acknowledged, and what was found wrong."""
    problems = (run := Soak(path, seed)).run(kills)
    return run.tally["acknowledged"], problems

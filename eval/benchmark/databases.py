"""The same scopes in a SQLite file and on a PostgreSQL server."""

import multiprocessing
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from retrieval.eval.benchmark.corpus import Batch, Lookup
from retrieval.eval.benchmark.lab import Lab
from retrieval.eval.benchmark.scenarios import Row, built_scopes, cold_scopes, search_cold, timed
from retrieval.eval.benchmark.systems import Memsift

from retrieval.admin.copy import copy_store
from retrieval.embed.base import Vectors
from retrieval.open_store import OpenStore
from retrieval.retriever import store_of

_WRITERS = (1, 4)
_SCOPES_A_WRITER = 20
_ADDS_A_WRITER = 1000
_START_SECONDS = 5
_ROUNDS = 3


def side_by_side(lab: Lab, url: str, scopes: int, large: int) -> Iterator[Row]:
    """The server is filled by copying the file, unless an earlier run has done that."""
    file = lab.memsift(built_scopes(lab, scopes))
    with OpenStore(file.store, read_only=True) as source:
        started = time.perf_counter()
        if copied := copy_store(source, url, progress=True).memories:
            yield {"system": "copy to PostgreSQL", "rate": copied / (time.perf_counter() - started)}
    server = Memsift(file.folder, lab.lookup, url)
    server.open()
    systems = {"SQLite": file, "PostgreSQL": server}
    yield from _searches(lab, systems, scopes)
    yield from _adds(lab, systems)
    yield from _large_scope(lab, systems, large)


def _searches(lab: Lab, systems: dict[str, Memsift], scopes: int) -> Iterator[Row]:
    calls: dict[str, Callable[..., Any]] = {}
    for name, system in systems.items():
        calls[f"warm search, {name}"] = partial(system.search, scope="u0")
        calls[f"cold search, {name}"] = partial(search_cold, system, cold_scopes(scopes))
    yield from timed(calls, lab.queries)
    for name, system in systems.items():
        yield {"system": name, "disk_mb": store_of(system.retriever).database.size() / 1e6}


def _adds(lab: Lab, systems: dict[str, Memsift]) -> Iterator[Row]:
    """One memory a transaction. Each writer is a process with scopes of its own."""
    singles = [next(lab.corpus.batches(at, at + 1)) for at in range(_ADDS_A_WRITER)]
    for writers in _WRITERS:
        rates: dict[str, list[float]] = {name: [] for name in systems}
        for name, system in [*systems.items()] * _ROUNDS:
            with ProcessPoolExecutor(writers, multiprocessing.get_context("spawn")) as pool:
                start = time.time() + _START_SECONDS
                work = partial(_add, system.store, lab.lookup.known, singles, start)
                seconds = max(pool.map(work, range(writers))) - start
            rates[name].append(writers * len(singles) / seconds)
            for number in range(writers * _SCOPES_A_WRITER):
                system.retriever.erase(f"w{number}")
        for name, own in rates.items():
            yield {"system": f"single adds by {writers}, {name}", "rate": median(own)}


def _add(
    store: Path | str,
    known: dict[str, Vectors],
    singles: Sequence[Batch],
    start: float,
    writer: int,
) -> float:
    system = Memsift(Path(), Lookup(known), store)
    system.open()
    time.sleep(start - time.time())
    for at, single in enumerate(singles):
        system.add(single, f"w{writer * _SCOPES_A_WRITER + at % _SCOPES_A_WRITER}")
    return time.time()


def _large_scope(lab: Lab, systems: dict[str, Memsift], size: int) -> Iterator[Row]:
    batches = list(lab.corpus.batches(0, size))
    for name, system in systems.items():
        system.retriever.erase("large")
        started = time.perf_counter()
        for batch in batches:
            system.add(batch, "large")
        rate = size / (time.perf_counter() - started)
        yield {"system": f"add_many of {size:,}, {name}", "rate": rate}
    cold = {
        f"cold search of {size:,}, {name}": partial(
            search_cold, system, iter(lambda: "large", None)
        )
        for name, system in systems.items()
    }
    yield from timed(cold, lab.queries[:10])
    warm = {
        f"warm search of {size:,}, {name}": partial(system.search, scope="large")
        for name, system in systems.items()
    }
    yield from timed(warm, lab.queries)
    for system in systems.values():
        system.retriever.erase("large")

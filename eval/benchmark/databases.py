"""The same scopes in a SQLite file and on a PostgreSQL server."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import Any

from retrieval.eval.benchmark.corpus import Batch
from retrieval.eval.benchmark.lab import Lab, take_turns
from retrieval.eval.benchmark.relay import CountingRelay
from retrieval.eval.benchmark.report import Row, headline
from retrieval.eval.benchmark.scenarios import built_scopes, cold_search
from retrieval.eval.benchmark.systems import Memsift

from retrieval.admin.copy import copy_store
from retrieval.open_store import OpenStore
from retrieval.retriever import store_of

_WRITTEN = "written"
"""The scope that single adds go to. It is erased afterwards."""


def filled_server(lab: Lab, url: str) -> Memsift:
    """It is filled by copying the file of many scopes, unless an earlier run has done that."""
    file = lab.memsift(built_scopes(lab))
    server = Memsift(file.folder, lab.lookup, url)
    server.open()
    if set(file.retriever.scopes()) - {*server.retriever.scopes(), _WRITTEN}:
        _copy(file, url)
    server.refresh()
    return server


def side_by_side(lab: Lab, url: str) -> Iterator[Row]:
    server = filled_server(lab, url)
    systems = {"SQLite": lab.memsift(built_scopes(lab)), "PostgreSQL": server}
    singles = [next(lab.corpus.batches(at, at + 1)) for at in range(2 * len(lab.queries))]
    calls: dict[str, Callable[..., Any]] = {}
    for name, system in systems.items():
        system.retriever.erase(_WRITTEN)
        system.retriever.warmup(scope="u0")
        calls[f"{name}, warm search"] = partial(system.search, scope="u0")
        calls[f"{name}, cold search"] = cold_search(lab, system)
        calls[f"{name}, single add"] = partial(_add_next, system, iter(singles))
    yield from take_turns(calls, lab.queries).values()
    for name, system in systems.items():
        system.retriever.erase(_WRITTEN)
        size = store_of(system.retriever).database.size()
        yield {"system": f"{name}, the whole store", "disk_mb": size / 1e6}

    source = lab.memsift(lab.sizes.medium)
    server.retriever.erase("default")
    started = time.perf_counter()
    rate = _copy(source, url) / (time.perf_counter() - started)
    server.retriever.erase("default")
    yield {"system": "memories copied from a file to PostgreSQL", "rate": rate}
    yield from _round_trips(lab, url, singles)


def _add_next(system: Memsift, singles: Iterator[Batch], *_: object) -> None:
    system.add(next(singles), _WRITTEN)


def _copy(file: Memsift, url: str) -> int:
    with OpenStore(file.store, read_only=True) as source:
        return copy_store(source, url).memories


def _round_trips(lab: Lab, url: str, singles: Sequence[Batch]) -> Iterator[Row]:
    with CountingRelay(url) as relay:
        system = Memsift(lab.folder, lab.lookup, relay.url)
        system.open()
        system.retriever.warmup(scope="u0")

        def trips(call: Callable[..., Any], *arguments: Any, **options: Any) -> int:
            before = relay.round_trips
            call(*arguments, **options)
            return relay.round_trips - before

        adds = fmean(trips(system.add, single, _WRITTEN) for single in singles)
        searches = fmean(trips(system.search, *query, scope="u0") for query in lab.queries)
        system.retriever.erase(_WRITTEN)
        system.retriever.close()
    yield headline(
        "a single add on PostgreSQL",
        f"{adds:.1f} round trips on average",
        "Two to see what is stored, one to lock and one to commit. Some adds also save a snapshot",
        "at most 5",
    )
    yield headline(
        "a warm search on PostgreSQL",
        f"{searches:.1f} round trips on average",
        "One to see whether the scope has changed, and one to read the hits",
        "at most 2",
    )

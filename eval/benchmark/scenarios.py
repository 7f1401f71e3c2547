"""The measurements in which nothing is embedded. Each yields the rows of its table."""

from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean, median
from typing import Any

import numpy as np
from retrieval.eval.benchmark.corpus import TEAMS, Batch
from retrieval.eval.benchmark.lab import Lab, megabytes, take_turns
from retrieval.eval.benchmark.report import Row, as_fast, headline
from retrieval.eval.benchmark.systems import INDEXED, SYSTEMS, K, Memsift, System

from retrieval.retriever import store_of

_WANTED_RECALL = 0.95
_JUDGED = 50
_OPENINGS = 3
_SCOPE_SIZE = 200

_PYTHON = "The Python interpreter and NumPy's cost for each call. No single step stands out"
_EVERY_VECTOR = "Python, and comparing the query with every vector, where Chroma walks a graph"
_SIGN_SCAN = "Python, which runs slower once the scan of all vectors has emptied the CPU's caches"


def prepare(lab: Lab) -> None:
    sizes = lab.sizes
    for size in (sizes.small, sizes.medium, sizes.large):
        for name in _systems_at(lab, size):
            lab.built(name, size)
    for size in (_SCOPE_SIZE, sizes.huge):
        lab.built("memsift", size)
    built_scopes(lab)


def _systems_at(lab: Lab, size: int) -> list[str]:
    return [name for name in SYSTEMS if size > lab.sizes.small or name not in INDEXED]


def search(lab: Lab, size: int) -> Iterator[Row]:
    """A peer that falls short of the wanted recall is also shown tuned to reach it."""
    systems = {name: lab.open(name, size) for name in _systems_at(lab, size)}
    ours = systems["memsift"]
    assert isinstance(ours, Memsift)
    ours.retriever.warmup()
    agreement = _agreement(lab, ours, len(lab.queries))
    recall = _recall_judge(lab, size)
    recalls = {name: recall(system) for name, system in systems.items()}
    for name, system in list(systems.items()):
        if recalls[name] < _WANTED_RECALL and system.efforts:
            systems[f"{name}, tuned"] = tuned = lab.open(name, size, copy=True)
            for effort in tuned.efforts:
                tuned.tune(effort)
                recalls[f"{name}, tuned"] = recall(tuned)
                if recalls[f"{name}, tuned"] >= _WANTED_RECALL:
                    break
    rows = take_turns({name: system.search for name, system in systems.items()}, lab.queries)
    for name, row in rows.items():
        row["recall"] = recalls[name]
        if name in SYSTEMS:
            row |= {"size": size, "disk_mb": megabytes(systems[name].folder)}
            # New processes are slow to start, so the middle size goes without them.
            if size != lab.sizes.medium:
                row |= _opening(lab, name, systems[name], min(200, int(1000 / row["p50"]) + 1))
    rows["memsift"]["agreement"] = agreement
    yield from rows.values()
    yield from _search_headlines(lab, size, rows)


def _opening(lab: Lab, name: str, system: System, searches: int) -> Row:
    runs = [lab.in_new_process("search", name, system.folder, 1) for _ in range(_OPENINGS - 1)]
    runs.append(lab.in_new_process("search", name, system.folder, searches, 0, "warm"))
    return {
        "open_ms": median(run["open_ms"] for run in runs),
        "resident_mb": runs[-1]["resident_mb"],
    }


def _search_headlines(lab: Lab, size: int, rows: dict[str, Row]) -> Iterator[Row]:
    work, ours, sizes = f"search without embedding, {size:,} memories", rows["memsift"], lab.sizes
    bound = {sizes.small: _PYTHON, sizes.medium: _EVERY_VECTOR}.get(size, _SIGN_SCAN)
    if size == sizes.small:
        yield headline(work, as_fast(ours["p50"], rows["LanceDB"]["p50"], "LanceDB"), bound, "10")
    if size == sizes.large:
        yield headline(work, _against_indexed(rows, "p50"), bound, "5")
    yield headline(work, as_fast(ours["p50"], rows["Chroma"]["p50"], "Chroma"), bound, "2")
    if size == sizes.large:
        yield headline(
            f"share of the exact top 10, {size:,} memories",
            f"{ours['agreement']:.1%}",
            "A large scope finds candidates by one bit a dimension, which can miss one",
            "99%",
        )
        yield headline(
            f"open and first search, {size:,} memories",
            _against_indexed(rows, "open_ms"),
            "Loading the whole scope's index, where LanceDB reads only the parts that it needs",
            "1",
        )


def _against_indexed(rows: dict[str, Row], figure: str) -> str:
    """Against whichever of LanceDB's two vector indexes is faster, whatever its recall."""
    best = min(rows[name][figure] for name in INDEXED)
    return as_fast(rows["memsift"][figure], best, "indexed LanceDB")


def filtered(lab: Lab) -> Iterator[Row]:
    size = lab.sizes.large
    (ours := lab.memsift(size)).retriever.warmup()
    peers = {name: lab.open(name, size).search for name in (*INDEXED, "Chroma")}
    calls = {"memsift": ours.search, **peers}
    rows = take_turns(calls, [(*query, at % TEAMS) for at, query in enumerate(lab.queries)])
    yield from rows.values()
    yield headline(
        f"search with a filter that leaves 1% of {size:,}",
        _against_indexed(rows, "p50"),
        "Python, and comparing the query with every vector that the filter leaves",
        "5",
    )


def add_then_search(lab: Lab) -> Iterator[Row]:
    calls: dict[str, Callable[..., Any]] = {}
    for size in (lab.sizes.small, lab.sizes.large):
        system, numbers = lab.memsift(size, copy=True), range(size, size + 2 * len(lab.queries))
        system.retriever.warmup()
        additions = [next(lab.corpus.batches(number, number + 1)) for number in numbers]
        calls[f"add and search, {size:,}"] = partial(_add_and_search, system, iter(additions))
    yield from take_turns(calls, lab.queries).values()


def _add_and_search(system: Memsift, additions: Iterator[Batch], *query: Any) -> None:
    system.add(next(additions))
    system.search(*query)


def one_huge_scope(lab: Lab) -> Iterator[Row]:
    size = lab.sizes.huge
    system = lab.memsift(size)
    system.retriever.warmup()
    for query in lab.queries:
        system.search(*query)
    row = take_turns({"memsift": system.search}, lab.queries)["memsift"]
    row |= {"size": size, "agreement": _agreement(lab, system, _JUDGED)}
    system.retriever.close()
    fresh = lab.in_new_process("search", "memsift", system.folder, len(lab.queries), 0, "warm")
    yield row | {"open_ms": fresh["open_ms"], "disk_mb": megabytes(system.folder)}
    yield headline(
        f"RAM for one scope of {size:,} memories",
        f"{fresh['resident_mb'] / 1000:.2f} GB",
        "The vectors and the keyword index are in RAM. Token data stays on disk",
        "1.5 GB",
    )


def built_scopes(lab: Lab) -> str:
    """The label of a store with the scopes u0, u1 and so on."""

    def scoped(batch: Batch) -> Batch:
        memories = [one | {"scope": f"u{int(one['id']) // _SCOPE_SIZE}"} for one in batch.memories]
        return batch._replace(memories=memories)

    label, size = f"{lab.sizes.scopes} scopes", lab.sizes.scopes * _SCOPE_SIZE
    lab.built("memsift", label, map(scoped, lab.corpus.batches(0, size)))
    return label


def many_scopes(lab: Lab) -> Iterator[Row]:
    scopes, shared = lab.sizes.scopes, lab.memsift(built_scopes(lab))
    cold = f"cold, among {scopes:,} scopes"
    calls: dict[str, Callable[..., Any]] = {
        "warm, in a store of its own": lab.memsift(_SCOPE_SIZE).search,
        f"warm, among {scopes:,} scopes": partial(shared.search, scope="u0"),
        cold: cold_search(lab, shared),
    }
    rows = take_turns(calls, lab.queries)
    for number in range(scopes):
        _search_cold(shared, f"u{number}", *lab.queries[number % len(lab.queries)])
    fresh = lab.in_new_process("search", "memsift", shared.folder, scopes, scopes)
    rows[cold] |= {"resident_mb": fresh["resident_mb"], "disk_mb": megabytes(shared.folder)}
    yield from rows.values()


def cold_search(lab: Lab, system: Memsift) -> Callable[..., None]:
    """Each query has its own scope, so that the timed round embeds nothing new."""
    others = lab.sizes.scopes - 1
    scopes = {text: f"u{1 + at * 13 % others}" for at, text in enumerate(lab.texts)}
    return lambda text, vector: _search_cold(system, scopes[text], text, vector)


def _search_cold(system: Memsift, scope: str, *query: Any) -> None:
    system.search(*query, scope=scope)
    store_of(system.retriever).indexes.forget(scope)


def _recall_judge(lab: Lab, size: int) -> Callable[[System], float]:
    """Recall@K against an exact scan. A vector as near as the K-th nearest counts."""
    queries = lab.queries[:_JUDGED]
    asked = np.array([vector for _, vector in queries])
    cosines = np.hstack([asked @ batch.vectors.T for batch in lab.corpus.batches(0, size)])
    near_enough = cosines >= np.partition(cosines, -K)[:, -K, None] - 1e-4
    return lambda system: fmean(
        near[system.nearest(*query)].sum() / K
        for query, near in zip(queries, near_enough, strict=True)
    )


def _agreement(lab: Lab, system: Memsift, queries: int) -> float:
    """The share of the top K that the exact path has too."""

    def top(query: Any, exact: bool) -> set[str]:
        return {hit.id for hit in system.search(*query, exact=exact)}

    pairs = [(top(query, False), top(query, True)) for query in lab.queries[:queries]]
    return sum(len(found & exact) for found, exact in pairs) / sum(len(one) for _, one in pairs)

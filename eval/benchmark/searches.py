"""Searches of one scope, in which nothing is embedded."""

from collections.abc import Iterator
from statistics import fmean, median

import numpy as np
from retrieval.eval.benchmark.corpus import TEAMS
from retrieval.eval.benchmark.lab import Lab, time_reads
from retrieval.eval.benchmark.report import P50, Row, as_fast, headline
from retrieval.eval.benchmark.systems import K, Memsift

_OPENING = "open and search ms"
_JUDGED = 50


def beside_peers(lab: Lab, size: int) -> Iterator[Row]:
    systems = {name: lab.open(name, size) for name in lab.systems_at(size)}
    rows = time_reads({name: system.search for name, system in systems.items()}, lab.queries)
    judged = lab.queries[:_JUDGED]
    asked = np.array([vector for _, vector in judged])
    cosines = np.hstack([asked @ batch.vectors.T for batch in lab.corpus.batches(size)])
    # A vector as near as the K-th nearest counts.
    near = cosines >= np.partition(cosines, -K)[:, -K, None] - 1e-4
    for name, system in systems.items():
        found = [near[at, system.nearest(*query)].sum() for at, query in enumerate(judged)]
        rows[name] |= {"dense recall": fmean(found) / K} | _footprint(lab, name, size, 3)
    rows["memsift"]["as exact"] = _agreement(lab, systems["memsift"], len(lab.queries))
    yield from rows.values()
    work = f"search without embedding, {size:,} memories"
    yield headline(work, _against_lancedb(rows, P50))
    yield headline(work, as_fast(rows["memsift"][P50], rows["Chroma"][P50], "Chroma"))
    if size == lab.sizes.large:
        work = f"open and first search, {size:,} memories"
        yield headline(work, _against_lancedb(rows, _OPENING))


def filtered(lab: Lab) -> Iterator[Row]:
    size = lab.sizes.large
    calls = {name: lab.open(name, size).search for name in lab.systems_at(size)}
    rows = time_reads(calls, [(*query, at) for at, query in enumerate(lab.queries[:TEAMS])])
    yield from rows.values()
    yield headline(f"search with a filter that leaves 1% of {size:,}", _against_lancedb(rows, P50))


def one_huge_scope(lab: Lab) -> Iterator[Row]:
    size = lab.sizes.huge
    system = lab.open("memsift", size)
    row = time_reads({"memsift": system.search}, lab.queries)["memsift"]
    agreement = _agreement(lab, system, _JUDGED)
    system.retriever.close()
    yield (row := row | _footprint(lab, "memsift", size, 1) | {"as exact": agreement})
    yield headline(f"RAM for one scope of {size:,} memories", f"{row['resident MB'] / 1000:.2f} GB")


def _footprint(lab: Lab, name: str, size: int, openings: int) -> Row:
    folder, searches = lab.built(name, size), [1] * (openings - 1) + [len(lab.queries)]
    runs = [lab.in_new_process("search", name, folder, count) for count in searches]
    opening, resident = median(run["open_ms"] for run in runs), runs[-1]["resident_mb"]
    disk = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    return {_OPENING: opening, "resident MB": resident, "disk MB": disk / 1e6}


def _against_lancedb(rows: dict[str, Row], figure: str) -> str:
    """Of its two vector indexes the faster counts, whatever its recall."""
    best = min(row[figure] for name, row in rows.items() if name.startswith("LanceDB"))
    peer = "LanceDB" if "LanceDB" in rows else "indexed LanceDB"
    return as_fast(rows["memsift"][figure], best, peer)


def _agreement(lab: Lab, system: Memsift, queries: int) -> float:
    """The share of the exact path's top K that the default search returns too."""
    asked = lab.queries[:queries]
    pairs = [(set(system.search(*one)), set(system.search(*one, exact=True))) for one in asked]
    return sum(len(found & exact) for found, exact in pairs) / sum(len(one) for _, one in pairs)

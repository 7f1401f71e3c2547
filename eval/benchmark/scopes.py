"""A store with many small scopes, in a file and on PostgreSQL. Nothing is embedded."""

import json
import subprocess
import time
from collections.abc import Iterator
from functools import partial

from retrieval.eval.benchmark.corpus import SCOPE_SIZE
from retrieval.eval.benchmark.lab import MEMSIFT, Calls, Lab, take_turns, time_reads
from retrieval.eval.benchmark.report import Row
from retrieval.eval.benchmark.systems import afresh, search

from retrieval import Retriever
from retrieval.retriever import store_of


def many_scopes(lab: Lab) -> Iterator[Row]:
    count = lab.sizes.scopes
    file = lab.scratch(like=lab.built("memsift", count * SCOPE_SIZE, in_scopes=True))
    stores, names = {"SQLite": str(file)}, [f"u{number}" for number in range(count)]
    if url := lab.postgres:
        if (server := lab.retriever(url, embedder=False)).scopes():
            raise ValueError("The database holds memories. The benchmark needs an empty one.")
        for scope in (*names, "default"):
            lab.cleanup.callback(server.erase, scope)
        stores["PostgreSQL"], started = url, time.perf_counter()
        subprocess.check_output([*MEMSIFT, "copy", file, url])
        rate = count * SCOPE_SIZE / (time.perf_counter() - started)
        yield {"": "memories copied to PostgreSQL", "a second": rate}
    reads: Calls = {}
    adds: Calls = {}
    for name, store in stores.items():
        stats = json.loads(subprocess.check_output([*MEMSIFT, "stats", "--json", "--store", store]))
        yield {"": f"{name}, the whole store", "disk MB": stats["bytes"] / 1e6}
        (retriever := lab.retriever(store, embedder=lab.lookup)).warmup(scope="u0")
        reads[f"{name}, warm search"] = partial(_search, retriever, is_cold=False)
        reads[f"{name}, cold search"] = partial(_search, retriever, is_cold=True)
        adds[f"{name}, single add"] = retriever.add_many
    asked = [(text, names[1 + (at - 1) % (count - 1)]) for at, (text, _) in enumerate(lab.queries)]
    yield from time_reads(reads, asked).values()
    resident = lab.in_new_process("search", "memsift", file.parent, count, *names)
    yield {"": "after a search of every scope", "resident MB": resident["resident_mb"]}
    lab.lookup.expect(batch := next(lab.corpus.batches(len(lab.queries))))
    yield from take_turns(adds, [([memory],) for memory in batch.memories]).values()


def _search(retriever: Retriever, text: str, scope: str, *, is_cold: bool) -> None:
    search(afresh(retriever), text, scope=scope if is_cold else "u0")
    if is_cold:
        store_of(retriever).indexes.forget(scope)

"""The measurements. Each returns its rows of a table."""

import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import count
from statistics import fmean, median
from typing import Any

import numpy as np
from retrieval.eval.benchmark.corpus import NOW, TEAMS, Batch
from retrieval.eval.benchmark.fresh import PEER_EMBEDDER
from retrieval.eval.benchmark.lab import Lab, megabytes, take_turns
from retrieval.eval.benchmark.systems import SYSTEMS, K, LanceDb, Memsift, System

from rerank import RerankSettings
from retrieval.query.messages import Conversation
from retrieval.retriever import Retriever, store_of
from retrieval.search.gather import gather
from retrieval.search.request import read_request

Row = dict[str, Any]

_WANTED_RECALL = 0.95
_JUDGED = 100
_REPEATS = 3
_SCOPE_SIZE = 200
_INDEXED_FROM = 10_000


def search(lab: Lab, size: int) -> Iterator[Row]:
    """Without embedding. A peer under the wanted recall is also shown tuned to reach it."""
    names = [name for name in SYSTEMS if size >= _INDEXED_FROM or "indexed" not in name]
    systems = {name: lab.open(name, size) for name in names}
    recall = _recall_judge(lab, size)
    recalls = {name: recall(system) for name, system in systems.items()}
    for name in names:
        if recalls[name] < _WANTED_RECALL and systems[name].efforts:
            systems[f"{name}, tuned"] = tuned = lab.open(name, size, copy=True)
            for effort in tuned.efforts:
                tuned.tune(effort)
                recalls[f"{name}, tuned"] = recall(tuned)
                if recalls[f"{name}, tuned"] >= _WANTED_RECALL:
                    break
    timings = take_turns({name: system.search for name, system in systems.items()}, lab.queries)
    for name, system in systems.items():
        row = {"system": name, **timings[name]._asdict(), "recall": recalls[name]}
        if name in SYSTEMS:
            runs = [lab.in_new_process("search", name, system.folder, 1) for _ in range(_REPEATS)]
            row["open_ms"] = median(run["open_ms"] for run in runs)
            searches = min(200, int(2000 / row["p50"]) + 1)
            row["resident_mb"] = lab.in_new_process("search", name, system.folder, searches)[
                "resident_mb"
            ]
            row["disk_mb"] = megabytes(system.folder)
        if isinstance(system, Memsift):
            row["agreement"] = _agreement(lab, system)
        yield row


def filtered(lab: Lab, size: int) -> Iterator[Row]:
    calls = {name: lab.open(name, size).search for name in SYSTEMS if "FAISS" not in name}
    inputs = [(*query, at % TEAMS) for at, query in enumerate(lab.queries)]
    yield from timed(calls, inputs)


def add_then_search(lab: Lab, small: int, large: int) -> Iterator[Row]:
    calls: dict[str, Callable[..., Any]] = {}
    for size in (small, large):
        system, numbers = lab.memsift(size, copy=True), range(size, size + 2 * len(lab.queries))
        additions = [next(lab.corpus.batches(number, number + 1)) for number in numbers]
        calls[f"add and search, {size:,}"] = partial(_add_and_search, system, iter(additions))
    calls[f"search, {large:,}"] = lab.memsift(large).search
    yield from timed(calls, lab.queries)


def _add_and_search(system: Memsift, additions: Iterator[Batch], *query: Any) -> None:
    system.add(next(additions))
    system.search(*query)


def one_large_scope(lab: Lab, smaller: int, size: int) -> Iterator[Row]:
    systems = {f"{one:,}": lab.memsift(one) for one in (smaller, size)}
    for system in systems.values():
        system.retriever.warmup()
    timings = take_turns({name: system.search for name, system in systems.items()}, lab.queries)
    for (name, system), rows in zip(systems.items(), (smaller, size), strict=True):
        # Enough searches to have read every vector.
        fresh = lab.in_new_process("search", "memsift", system.folder, rows // 1000 + 1)
        yield {
            "system": name,
            **timings[name]._asdict(),
            "agreement": _agreement(lab, system),
            "open_ms": fresh["open_ms"],
            "resident_mb": fresh["resident_mb"],
            "disk_mb": megabytes(system.folder),
        }


def built_scopes(lab: Lab, scopes: int) -> str:
    """The label of a store with the scopes u0, u1 and so on."""

    def scoped(batch: Batch) -> Batch:
        memories = [one | {"scope": f"u{int(one['id']) // _SCOPE_SIZE}"} for one in batch.memories]
        return batch._replace(memories=memories)

    label = f"{scopes} scopes"
    lab.built("memsift", label, map(scoped, lab.corpus.batches(0, scopes * _SCOPE_SIZE)))
    return label


def cold_scopes(scopes: int) -> Iterator[str]:
    return (f"u{1 + at * 13 % (scopes - 1)}" for at in count())


def many_scopes(lab: Lab, scopes: int, peer_size: int) -> Iterator[Row]:
    shared = lab.memsift(built_scopes(lab, scopes))
    folder, unseen = shared.folder, cold_scopes(scopes)
    calls: dict[str, Callable[..., Any]] = {
        "warm, in a store of its own": lab.memsift(_SCOPE_SIZE).search,
        f"warm, among {scopes:,} scopes": partial(shared.search, scope="u0"),
        f"cold, among {scopes:,} scopes": partial(search_cold, shared, unseen),
        f"LanceDB, {peer_size:,}": lab.open("LanceDB", peer_size).search,
    }
    rows = list(timed(calls, lab.queries))
    _learn_queries(lab, shared, scopes)
    resident = lab.in_new_process("search", "memsift", folder, scopes, scopes)["resident_mb"]
    rows[2] |= {"resident_mb": resident, "disk_mb": megabytes(folder)}
    yield from rows


def search_cold(system: Memsift, scopes: Iterator[str], *query: Any) -> None:
    system.search(*query, scope=(scope := next(scopes)))
    store_of(system.retriever).indexes.forget(scope)


def _learn_queries(lab: Lab, system: Memsift, scopes: int) -> None:
    """The new process has no model, so it must be given every text that it will embed."""
    for number in range(scopes):
        search_cold(system, iter([f"u{number}"]), *lab.queries[number % len(lab.queries)])


def with_embedding(lab: Lab, size: int, indexed: int) -> Iterator[Row]:
    """As users get it: memsift with its own model, LanceDB with sentence-transformers."""
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(PEER_EMBEDDER, device="cpu")
    scratch = lab.folder / "scratch"

    def index(rows: int) -> dict[str, float]:
        shutil.rmtree(scratch, ignore_errors=True)
        batch, started = next(lab.corpus.batches(0, rows)), time.perf_counter()
        with Retriever(store=scratch / "memory.db", rerank=False) as retriever:
            retriever.add_many(batch.memories)
            retriever.search("ready")
        between = time.perf_counter()
        LanceDb(scratch / "lance", lab.lookup).build(
            [batch._replace(vectors=model.encode(batch.texts))]
        )
        return {"memsift": between - started, "peer": time.perf_counter() - between}

    seconds = [index(indexed) for _ in range(_REPEATS)]
    yield {"system": f"index {indexed:,}"} | {
        n: 1000 * median(one[n] for one in seconds) for n in seconds[0]
    }

    index(size)
    retriever, peer = (
        Retriever(store=scratch / "memory.db", rerank=False),
        lab.open("LanceDB", size),
    )

    def ours(text: str) -> None:
        store_of(retriever).embedder.forget_queries()
        retriever.search(text, K, now=NOW)

    calls = {"memsift": ours, "peer": lambda text: peer.search(text, model.encode(text))}
    timings = take_turns(calls, [(text,) for text in lab.corpus.queries])
    yield {"system": f"text in, hits out, {size:,}"} | {
        name: one.p50 for name, one in timings.items()
    }

    tasks = {
        "memsift": ("answer_with_memsift", scratch / "memory.db"),
        "peer": ("answer_with_lancedb", peer.folder),
    }
    runs = [
        {n: lab.in_new_process(*task)["process_ms"] for n, task in tasks.items()}
        for _ in range(_REPEATS)
    ]
    yield {"system": f"new process to first answer, {size:,}"} | {
        n: median(run[n] for run in runs) for n in tasks
    }


def reranking(lab: Lab, size: int) -> Iterator[Row]:
    """The same weights and texts: real pools of 50."""
    from sentence_transformers import CrossEncoder

    from rerank.checkpoint import shipped_folder
    from rerank.model import load_model
    from rerank.recipe import MAX_TOKENS
    from retrieval.embed.backends import default_threads

    ours = load_model(None, None, default_threads())
    theirs = CrossEncoder(str(shipped_folder()), max_length=MAX_TOKENS, device="cpu")
    store, pools = store_of(lab.memsift(size).retriever), []
    request = read_request(K, {"now": NOW}, ("default",), store.zone, RerankSettings())
    for text in lab.corpus.queries[:_JUDGED]:
        candidates = gather(store, Conversation(text), request).for_reranker()
        pools.append((text, [ours.recipe.input_text(one) for one in candidates]))
    calls: dict[str, Callable[..., Any]] = {
        "memsift": ours.logits,
        "CrossEncoder": lambda query, texts: theirs.predict([(query, one) for one in texts]),
    }
    yield from timed(calls, pools)


def timed(calls: Mapping[str, Callable[..., Any]], inputs: Any) -> Iterator[Row]:
    return (
        {"system": name, **timing._asdict()} for name, timing in take_turns(calls, inputs).items()
    )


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


def _agreement(lab: Lab, system: Memsift) -> float:
    """The share of the top K that the exact path has too."""

    def top(query: Any, exact: bool) -> set[str]:
        return {hit.id for hit in system.search(*query, exact=exact)}

    return fmean(len(top(query, False) & top(query, True)) / K for query in lab.queries[:_JUDGED])

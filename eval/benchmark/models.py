"""The measurements in which a model runs, as it does for users."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from retrieval.eval.benchmark.corpus import NOW
from retrieval.eval.benchmark.fresh import PEER_EMBEDDER
from retrieval.eval.benchmark.lab import Lab, take_turns
from retrieval.eval.benchmark.report import Row, as_fast, headline
from retrieval.eval.benchmark.systems import K, LanceDb, Memsift

from rerank import RerankSettings
from retrieval.query.messages import Conversation
from retrieval.retriever import Retriever, store_of
from retrieval.search.gather import gather
from retrieval.search.request import read_request

_PEER = "sentence-transformers + LanceDB"
_MESSAGES = 20
_INDEXINGS = 2
_THREAD_ROUNDS = 5
_POOLS = 60


@cache
def _peer_model() -> Any:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(PEER_EMBEDDER, device="cpu")
    model.encode("ready")
    return model


@cache
def _with_own_model(lab: Lab) -> Retriever:
    """A small store, as a user makes it."""
    shutil.rmtree(folder := lab.folder / "own-model", ignore_errors=True)
    retriever = Retriever(store=folder / "memory.db", timezone="UTC", rerank=False)
    retriever.add_many(next(lab.corpus.batches(0, lab.sizes.small)).memories)
    return retriever


def with_embedding(lab: Lab) -> Iterator[Row]:
    retriever, size = _with_own_model(lab), lab.sizes.small
    store, peer, peer_model = store_of(retriever), lab.open("LanceDB", size), _peer_model()
    encoder = store.embedder.get(store.database).encoder
    assert encoder is not None

    def search(text: str) -> None:
        encoder.forget_queries()
        retriever.search(text, K, now=NOW)

    calls: dict[str, Callable[..., Any]] = {
        "text in, hits out": search,
        "embedding the query alone": encoder.model.embed_query,
        f"text in, hits out, {_PEER}": lambda text: peer.search(text, peer_model.encode(text)),
    }
    whole, alone, theirs = take_turns(calls, [(text,) for text in lab.texts]).values()
    yield from (whole, alone, theirs)
    work = f"text in, hits out, {size:,} memories"
    yield headline(
        work,
        f"{whole['p50'] / alone['p50']:.2f} times the cost of embedding the query",
        "The search itself, which runs slower once the model has emptied the CPU's caches",
        "at most 1.35",
    )
    yield headline(work, as_fast(whole["p50"], theirs["p50"], _PEER), "The embedder")
    yield from _next_turn(lab, retriever, encoder.model.embed_query)

    tasks = {
        "new process to first answer": ("answer_with_memsift", lab.folder / "own-model/memory.db"),
        f"new process to first answer, {_PEER}": ("answer_with_lancedb", peer.folder),
    }
    for name, task in tasks.items():
        yield {"system": name, "p50": lab.in_new_process(*task)["process_ms"]}


def _next_turn(lab: Lab, retriever: Retriever, embed: Callable[[str], Any]) -> Iterator[Row]:
    """A real chat that is not in the store goes on, two messages at a time."""
    said = lab.corpus.real[lab.sizes.small :][: _MESSAGES + 2 * len(lab.texts)]
    chat = [
        {"role": "user" if at % 2 else "assistant", "content": text}
        for at, (text, _) in enumerate(said)
    ]

    def search(end: int) -> None:
        if end == _MESSAGES:
            store_of(retriever).embedder.forget_queries()
        retriever.search(chat[end - _MESSAGES : end], K, now=NOW)

    calls: dict[str, Callable[..., Any]] = {
        "the next turn of a conversation": search,
        "embedding its two new messages": lambda end: [embed(t) for t, _ in said[end - 2 : end]],
    }
    whole, alone = take_turns(calls, [(end,) for end in range(_MESSAGES, len(chat), 2)]).values()
    yield from (whole, alone)
    yield headline(
        f"the next turn of a conversation of {_MESSAGES} messages",
        f"{whole['p50'] / alone['p50']:.2f} times the cost of embedding its two new messages",
        "The search itself, which also matches the earlier messages",
        "at most 1.5",
    )


def two_threads(lab: Lab) -> Iterator[Row]:
    sizes = lab.sizes
    for size in (sizes.small, sizes.medium, sizes.large):
        yield from _threads(
            f"without embedding, {size:,} memories",
            lab.memsift(size).retriever,
            lab.texts,
            "Python's global lock. Only the scans and SQLite run without it",
            "1.5",
        )
    label, bound = (
        f"with embedding, {sizes.small:,} memories",
        "Two cores. The model runs without the lock",
    )
    yield from _threads(label, _with_own_model(lab), lab.texts, bound, "1.7")


def _threads(
    label: str, retriever: Retriever, texts: Sequence[str], bound: str, aim: str
) -> Iterator[Row]:
    def search_all(share: Sequence[str]) -> None:
        for text in share:
            retriever.search(text, K, now=NOW)

    def rate(threads: int) -> float:
        store_of(retriever).embedder.forget_queries()
        with ThreadPoolExecutor(threads) as pool:
            started = time.perf_counter()
            list(pool.map(search_all, (texts[at::threads] for at in range(threads))))
            return len(texts) / (time.perf_counter() - started)

    retriever.warmup()
    rate(2)
    rounds = [(rate(1), rate(2)) for _ in range(_THREAD_ROUNDS)]
    one, two = map(median, zip(*rounds, strict=True))
    yield {"system": f"one thread, {label}", "rate": one}
    yield {"system": f"two threads, {label}", "rate": two}
    work = f"two threads on one scope, {label}"
    yield headline(work, f"{two / one:.2f} times as fast as one thread", bound, aim)


def indexing(lab: Lab) -> Iterator[Row]:
    """From texts to a store that has answered a search. Both models are loaded beforehand."""
    batch, model = next(lab.corpus.batches(0, lab.sizes.indexed)), _peer_model()
    text, vector = lab.queries[0]

    def ours(folder: Path) -> float:
        with Retriever(store=folder / "memory.db", timezone="UTC", rerank=False) as retriever:
            retriever.warmup()
            started = time.perf_counter()
            retriever.add_many(batch.memories)
            retriever.search(text)
            return time.perf_counter() - started

    def theirs(folder: Path) -> float:
        started, peer = time.perf_counter(), LanceDb(folder, lab.lookup)
        peer.build([batch._replace(vectors=model.encode(batch.texts))])
        peer.search(text, model.encode(text))
        return time.perf_counter() - started

    def without_embedding(folder: Path) -> float:
        started = time.perf_counter()
        Memsift(folder, lab.lookup).build([batch])
        return time.perf_counter() - started

    # LanceDB's imports and first use are not part of indexing.
    lab.open("LanceDB", lab.sizes.small).search(text, vector)
    ways = {"memsift": ours, _PEER: theirs, "memsift, without embedding": without_embedding}
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for name, index in [*ways.items()] * _INDEXINGS:
        with TemporaryDirectory(dir=lab.folder) as folder:
            seconds[name].append(index(Path(folder)))
    best = {name: min(own) for name, own in seconds.items()}
    yield from ({"system": name, "rate": len(batch.texts) / own} for name, own in best.items())
    yield headline(
        f"indexing {len(batch.texts):,} chat turns",
        as_fast(best["memsift"], best[_PEER], _PEER),
        "The embedder",
        "3",
    )


def reranking(lab: Lab) -> Iterator[Row]:
    """The same weights and texts: real pools of 50."""
    from sentence_transformers import CrossEncoder

    from rerank.checkpoint import shipped_folder
    from rerank.inputs import MAX_TOKENS, model_input
    from rerank.model import load_model
    from retrieval.embed.backends import default_threads

    ours = load_model(None, None, default_threads())
    theirs = CrossEncoder(str(shipped_folder()), max_length=MAX_TOKENS, device="cpu")
    store, pools = store_of(lab.memsift(lab.sizes.medium).retriever), []
    request = read_request(K, {"now": NOW}, ("default",), store.zone, RerankSettings())
    for text in lab.texts[:_POOLS]:
        asked, pool = gather(store, Conversation(text), request).for_reranker(request.mode)
        pools.append(model_input(ours.recipe.text, asked, pool))
    calls: dict[str, Callable[..., Any]] = {
        "memsift": ours.logits,
        "CrossEncoder": lambda query, texts: theirs.predict([(query, one) for one in texts]),
    }
    rows = take_turns(calls, pools)
    yield from rows.values()
    yield headline(
        "reranking 50 candidates",
        as_fast(rows["memsift"]["p50"], rows["CrossEncoder"]["p50"], "CrossEncoder"),
        "The model's matrix products",
    )

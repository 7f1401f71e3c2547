"""Searching and indexing with the real models, as users do."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from retrieval.eval.benchmark.fresh import PEER_EMBEDDER
from retrieval.eval.benchmark.lab import Calls, Lab, take_turns, time_reads
from retrieval.eval.benchmark.report import P50, Row, as_fast, cost, headline
from retrieval.eval.benchmark.systems import FILE, LanceDb, afresh, search

_PEER = "sentence-transformers + LanceDB"


@cache
def _peer_model() -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(PEER_EMBEDDER, device="cpu")


def with_embedding(lab: Lab) -> Iterator[Row]:
    store = lab.built("memsift", size := lab.sizes.small) / FILE
    retriever, peer, model = lab.retriever(store), lab.open("LanceDB", size), _peer_model()
    calls: Calls = {
        "text in, hits out": lambda text, _: search(afresh(retriever), text),
        "embedding the query alone": lambda text, _: lab.model.embed_query(text),
        f"text in, hits out, {_PEER}": lambda text, _: peer.search(text, model.encode(text)),
        "with the reranker": lambda text, _: search(afresh(retriever), text, rerank=True),
    }
    # A reranker that fails gives way to the first stage, and would seem to cost nothing.
    if not (report := retriever.search(lab.queries[0][0], rerank=True).rerank).scores:
        raise RuntimeError(f"The reranker did not run: {report}")
    whole, alone, theirs, reranked = time_reads(calls, lab.queries).values()
    yield from (whole, alone, reranked, theirs)
    work = f"text in, hits out, {size:,} memories"
    yield headline(work, f"{cost(whole, alone)} of embedding the query alone")
    yield headline(work, as_fast(whole[P50], theirs[P50], _PEER))
    work = "new process to first answer"
    ours = lab.in_new_process("answer_with_memsift", store)["process_ms"]
    other = lab.in_new_process("answer_with_lancedb", peer.folder)["process_ms"]
    yield from ({"": work, P50: ours}, {"": f"{work}, {_PEER}", P50: other})
    yield headline(work, as_fast(ours, other, _PEER))


def two_threads(lab: Lab) -> Iterator[Row]:
    retriever = lab.retriever(lab.built("memsift", lab.sizes.small) / FILE)
    texts = [text for text, _ in lab.queries]

    def search_all(threads: int) -> None:
        def run(first: int) -> object:
            return [search(retriever, text) for text in texts[first::threads]]

        afresh(retriever)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(run, range(threads)))

    search_all(2)
    calls: Calls = {"one thread": lambda: search_all(1), "two threads": lambda: search_all(2)}
    one, two = take_turns(calls, [()] * 5).values()
    yield from (_rate(row, len(texts)) for row in (one, two))
    work = f"two threads on one scope, with embedding, {lab.sizes.small:,} memories"
    yield headline(work, as_fast(two[P50], one[P50], "one thread"))


def indexing(lab: Lab) -> Iterator[Row]:
    """From texts to a store that has answered a search. Both models are loaded beforehand."""
    batch, model = next(lab.corpus.batches(lab.sizes.indexed)), _peer_model()
    text = lab.queries[0][0]
    lab.open("LanceDB", lab.sizes.small).search(text, model.encode(text))

    def ours(retriever: Any, _: LanceDb) -> None:
        retriever.add_many(batch.memories)
        search(retriever, text)

    def theirs(_: Any, peer: LanceDb) -> None:
        peer.build([batch._replace(vectors=model.encode(batch.texts))])
        peer.search(text, model.encode(text))

    empty = [
        (lab.retriever(lab.scratch()), LanceDb(lab.scratch().parent, lab.lookup)) for _ in range(2)
    ]
    calls: Calls = {"memsift": ours, _PEER: theirs}
    rows = take_turns(calls, empty)
    yield from (_rate(row, len(batch.texts)) for row in rows.values())
    work = f"indexing {len(batch.texts):,} chat turns"
    yield headline(work, as_fast(rows["memsift"][P50], rows[_PEER][P50], _PEER))


def _rate(row: Row, count: int) -> Row:
    return {"": row[""], "a second": 1000 * count / row[P50]}

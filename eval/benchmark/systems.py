"""memsift and its peers behind one interface. Each imports its library only when it is used."""

import json
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from retrieval.eval.benchmark.corpus import NOW, Batch, Lookup

from retrieval.embed.base import Vectors
from retrieval.retriever import Retriever, store_of
from retrieval.write.writer import Writer

K = 10
_DEPTH = 50
_CHROMA_BATCH = 5000
_WORD = re.compile(r"\w\w+")


class System(ABC):
    libraries: ClassVar[tuple[str, ...]]
    """Imported before the clock starts, when opening is timed."""
    efforts: ClassVar[tuple[int, ...]] = ()
    """Rising settings for `tune`, if its search is approximate."""

    def __init__(self, folder: Path, lookup: Lookup) -> None:
        self.folder = folder
        self.lookup = lookup
        self.effort = 0
        """0 is its default."""

    @abstractmethod
    def build(self, batches: Iterable[Batch]) -> None: ...

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def search(self, text: str, vector: Vectors, team: int | None = None) -> Any:
        """The top K in its own way, with their texts."""

    @abstractmethod
    def nearest(self, text: str, vector: Vectors) -> list[int]:
        """The top K of its dense index alone."""

    def tune(self, effort: int) -> None:
        self.effort = effort

    def refresh(self) -> None:  # noqa: B027
        """Bring what an earlier run built up to date with the code."""


class Memsift(System):
    libraries = ("faiss",)

    def __init__(self, folder: Path, lookup: Lookup, store: Path | str | None = None) -> None:
        super().__init__(folder, lookup)
        self.store = store or folder / "memory.db"

    def build(self, batches: Iterable[Batch]) -> None:
        self.open()
        for batch in batches:
            self.add(batch)
        self.retriever.close()

    def open(self) -> None:
        self.retriever = Retriever(
            store=self.store, embedder=self.lookup, timezone="UTC", rerank=False
        )

    def refresh(self) -> None:
        with Retriever(store=self.store, embedder=self.lookup) as retriever:
            for scope in retriever.scopes():
                Writer(store_of(retriever)).save_snapshots(scope)

    def add(self, batch: Batch, scope: str | None = None) -> None:
        self.lookup.batch = dict(
            zip(batch.texts, zip(batch.vectors, batch.tokens, strict=True), strict=True)
        )
        self.retriever.add_many(batch.memories, scope=scope)

    def search(self, text: str, vector: Vectors, team: int | None = None, **options: Any) -> Any:
        store_of(self.retriever).embedder.forget_queries()
        where = None if team is None else {"metadata.team": team}
        return self.retriever.search(text, K, where=where, now=NOW, **options)

    def nearest(self, text: str, vector: Vectors) -> list[int]:
        return [int(hit.id) for hit in self.search(text, vector, mode="dense")]


class LanceDb(System):
    """Hybrid search with its full-text index. Its docs advise no vector index at small sizes."""

    libraries = ("lancedb",)

    def build(self, batches: Iterable[Batch]) -> None:
        import lancedb
        import pyarrow

        tables = [
            pyarrow.table(
                {
                    "id": [int(one["id"]) for one in batch.memories],
                    "text": batch.texts,
                    "team": [one["metadata"]["team"] for one in batch.memories],
                    "vector": pyarrow.FixedSizeListArray.from_arrays(
                        batch.vectors.ravel(), batch.vectors.shape[1]
                    ),
                }
            )
            for batch in batches
        ]
        self.table = lancedb.connect(self.folder).create_table(
            "memories", pyarrow.concat_tables(tables)
        )
        self.table.create_fts_index("text")

    def open(self) -> None:
        import lancedb

        self.table = lancedb.connect(self.folder).open_table("memories")

    def search(self, text: str, vector: Vectors, team: int | None = None) -> Any:
        # Quotes would make a phrase query, which its default index refuses.
        query = self.table.search(query_type="hybrid").vector(vector).text(text.replace('"', " "))
        if team is not None:
            query = query.where(f"team = {team}", prefilter=True)
        return self._run(query, ["id", "text"])

    def nearest(self, text: str, vector: Vectors) -> list[int]:
        return [row["id"] for row in self._run(self.table.search(vector), ["id", "_distance"])]

    def _run(self, query: Any, columns: list[str]) -> Any:
        if self.effort:
            query = query.nprobes(20 + self.effort).refine_factor(self.effort)
        return query.select(columns).limit(K).to_list()


class LanceDbIndexed(LanceDb):
    """With its default vector index too, and the scalar index that suits few distinct values."""

    efforts = (2, 5, 10, 20, 40, 80, 160)
    index_type = "IVF_PQ"

    def build(self, batches: Iterable[Batch]) -> None:
        super().build(batches)
        self.table.create_index(index_type=self.index_type)
        self.table.create_scalar_index("team", index_type="BITMAP")


class LanceDbGraph(LanceDbIndexed):
    """With the vector index that it offers for high recall at low latency."""

    index_type = "IVF_HNSW_SQ"


class Chroma(System):
    """Dense only: the embedded Chroma has no hybrid search."""

    libraries = ("chromadb",)
    efforts = (200, 400, 800, 1600)

    def build(self, batches: Iterable[Batch]) -> None:
        self.open()
        for batch in batches:
            for at in range(0, len(batch.texts), _CHROMA_BATCH):
                part = slice(at, at + _CHROMA_BATCH)
                memories, texts, vectors = (
                    batch.memories[part],
                    batch.texts[part],
                    batch.vectors[part],
                )
                ids, metadatas = ([one[key] for one in memories] for key in ("id", "metadata"))
                self.collection.add(
                    ids=ids, embeddings=vectors, documents=texts, metadatas=metadatas
                )

    def open(self) -> None:
        import chromadb

        settings = chromadb.Settings(anonymized_telemetry=False)
        self._client = chromadb.PersistentClient(self.folder, settings)
        self.collection = self._client.get_or_create_collection("memories", embedding_function=None)

    def tune(self, effort: int) -> None:
        self.collection.modify(configuration={"hnsw": {"ef_search": effort}})
        self._client.close()
        self.open()

    def search(self, text: str, vector: Vectors, team: int | None = None) -> Any:
        where = None if team is None else {"team": team}
        return self.collection.query(query_embeddings=[vector], n_results=K, where=where)

    def nearest(self, text: str, vector: Vectors) -> list[int]:
        return list(map(int, self.search(text, vector)["ids"][0]))


class FaissWithBm25s(System):
    """An exact FAISS index and BM25, fused by RRF, with the texts in a list."""

    libraries = ("faiss", "bm25s", "Stemmer")

    def build(self, batches: Iterable[Batch]) -> None:
        listed = list(batches)
        texts = [text for batch in listed for text in batch.texts]
        (self.folder / "texts.json").write_text(json.dumps(texts))
        np.save(self.folder / "vectors.npy", np.concatenate([batch.vectors for batch in listed]))
        self._build_keywords(texts)

    def open(self) -> None:
        import faiss

        self.texts = json.loads((self.folder / "texts.json").read_text())
        vectors = np.load(self.folder / "vectors.npy")
        self._dense = faiss.IndexFlatIP(vectors.shape[1])
        self._dense.add(vectors)
        self._open_keywords()

    def search(self, text: str, vector: Vectors, team: int | None = None) -> Any:
        totals: dict[int, float] = defaultdict(float)
        best = np.argpartition(scores := -self._keyword_scores(text), _DEPTH)[:_DEPTH]
        for ranking in (
            self._dense.search(vector[None], _DEPTH)[1][0],
            best[scores[best].argsort()],
        ):
            for rank, row in enumerate(ranking.tolist(), 61):
                totals[row] += 1 / rank
        return [self.texts[row] for row in sorted(totals, key=lambda row: -totals[row])[:K]]

    def nearest(self, text: str, vector: Vectors) -> list[int]:
        return list(self._dense.search(vector[None], K)[1][0].tolist())

    def _build_keywords(self, texts: list[str]) -> None:
        import bm25s
        from Stemmer import Stemmer

        index = bm25s.BM25()
        words = bm25s.tokenize(texts, stemmer=Stemmer("english"), show_progress=False)
        index.index(words, show_progress=False)
        index.save(self.folder / "bm25s")

    def _open_keywords(self) -> None:
        import bm25s
        from Stemmer import Stemmer

        self._keywords = bm25s.BM25.load(self.folder / "bm25s")
        self._stemmer = Stemmer("english")

    def _keyword_scores(self, text: str) -> Any:
        return self._keywords.get_scores(self._stemmer.stemWords(_WORD.findall(text.lower())))


SYSTEMS: dict[str, type[System]] = {
    "memsift": Memsift,
    "LanceDB": LanceDb,
    "LanceDB, IVF_PQ": LanceDbIndexed,
    "LanceDB, HNSW": LanceDbGraph,
    "Chroma": Chroma,
    "FAISS + bm25s": FaissWithBm25s,
}
INDEXED = ("LanceDB, IVF_PQ", "LanceDB, HNSW")

"""memsift and its peers behind one interface. Each imports its library only when it is used."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from retrieval.eval.benchmark.corpus import NOW, Batch, Lookup

from retrieval import Retriever
from retrieval.embed.base import Vectors
from retrieval.retriever import store_of

K = 10
FILE = "memory.db"


def afresh(retriever: Retriever) -> Retriever:
    """Without its cache of embedded queries, which the benchmark's repeats would otherwise hit."""
    store_of(retriever).embedder.forget_queries()
    return retriever


def search(retriever: Retriever, query: Any, **options: Any) -> list[tuple[str, str]]:
    """The ids and texts of the top K, which is what the peers return."""
    options.setdefault("now", NOW)
    return [(hit.id, hit.text) for hit in retriever.search(query, K, **options)]


@dataclass
class System(ABC):
    folder: Path
    lookup: Lookup
    library: ClassVar[str]
    """Imported before the clock starts, when opening is timed."""

    @abstractmethod
    def build(self, batches: Iterable[Batch]) -> None: ...

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def search(self, text: str, vector: Vectors, team: int | None = None) -> Any:
        """The ids and texts of the top K, found in its own way."""

    @abstractmethod
    def nearest(self, text: str, vector: Vectors) -> list[int]:
        """The top K of its dense index alone."""


class Memsift(System):
    library = "faiss"

    def build(self, batches: Iterable[Batch]) -> None:
        self.open()
        with self.retriever:
            for batch in batches:
                self.lookup.expect(batch)
                self.retriever.add_many(batch.memories)
            for scope in self.retriever.scopes():
                self.retriever.warmup(scope=scope)

    def open(self) -> None:
        self.retriever = Retriever(store=self.folder / FILE, embedder=self.lookup, timezone="UTC")

    def search(self, text: str, vector: Vectors, team: int | None = None, **options: Any) -> Any:
        where = None if team is None else {"metadata.team": team}
        return search(afresh(self.retriever), text, where=where, **options)

    def nearest(self, text: str, vector: Vectors) -> list[int]:
        return [int(name) for name, _ in self.search(text, vector, mode="dense")]


@dataclass
class LanceDb(System):
    """Hybrid search, with its full-text index."""

    library = "lancedb"
    vector_index: str = ""

    def build(self, batches: Iterable[Batch]) -> None:
        import lancedb
        import pyarrow

        def columns(batch: Batch) -> Any:
            ids = [int(one["id"]) for one in batch.memories]
            teams = [one["metadata"]["team"] for one in batch.memories]
            flat, width = batch.vectors.ravel(), batch.vectors.shape[1]
            vectors = pyarrow.FixedSizeListArray.from_arrays(flat, width)
            return pyarrow.table({"id": ids, "text": batch.texts, "team": teams, "vector": vectors})

        rows = pyarrow.concat_tables(map(columns, batches))
        self.table = lancedb.connect(self.folder).create_table("memories", rows)
        self.table.create_fts_index("text")
        if self.vector_index:
            self.table.create_index(index_type=self.vector_index)
            self.table.create_scalar_index("team", index_type="BITMAP")

    def open(self) -> None:
        import lancedb

        self.table = lancedb.connect(self.folder).open_table("memories")

    def search(self, text: str, vector: Vectors, team: int | None = None) -> Any:
        # Quotes would make a phrase query, which its default index refuses.
        query = self.table.search(query_type="hybrid").vector(vector).text(text.replace('"', " "))
        if team is not None:
            query = query.where(f"team = {team}", prefilter=True)
        return query.select(["id", "text"]).limit(K).to_list()

    def nearest(self, text: str, vector: Vectors) -> list[int]:
        rows = self.table.search(vector).select(["id", "_distance"]).limit(K).to_list()
        return [row["id"] for row in rows]


class Chroma(System):
    """Dense only: the embedded Chroma has no hybrid search."""

    library = "chromadb"

    def build(self, batches: Iterable[Batch]) -> None:
        self.open()
        for memories, texts, vectors, _ in batches:
            ids, metadatas = ([one[key] for one in memories] for key in ("id", "metadata"))
            self.collection.add(ids=ids, embeddings=vectors, documents=texts, metadatas=metadatas)

    def open(self) -> None:
        import chromadb

        settings = chromadb.Settings(anonymized_telemetry=False)
        client = chromadb.PersistentClient(self.folder, settings)
        self.collection = client.get_or_create_collection("memories", embedding_function=None)

    def search(self, text: str, vector: Vectors, team: int | None = None) -> Any:
        where = None if team is None else {"team": team}
        return self.collection.query([vector], n_results=K, where=where, include=["documents"])

    def nearest(self, text: str, vector: Vectors) -> list[int]:
        return list(map(int, self.search(text, vector)["ids"][0]))


SYSTEMS: dict[str, Callable[[Path, Lookup], System]] = {
    "memsift": Memsift,
    "LanceDB": LanceDb,
    "LanceDB, IVF_PQ": partial(LanceDb, vector_index="IVF_PQ"),
    "LanceDB, HNSW": partial(LanceDb, vector_index="IVF_HNSW_SQ"),
    "Chroma": Chroma,
}

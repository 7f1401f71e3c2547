"""A LangChain VectorStore over one scope of a Retriever."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import VectorStore

from retrieval.api import MemoryApi, choose_scope
from retrieval.memory import Memory
from retrieval.retriever import Retriever

__all__ = ["MemsiftVectorStore"]


class MemsiftVectorStore(VectorStore):
    """Searches take `filter`, on metadata keys, and any option of `Retriever.search`.

    fields: which metadata key gives a memory's field, as in {"timestamp": "created"}.
    """

    def __init__(
        self,
        retriever: MemoryApi,
        *,
        scope: str | None = None,
        fields: Mapping[str, str] | None = None,
    ) -> None:
        if not isinstance(retriever, MemoryApi):
            raise TypeError(
                "Pass a Retriever. For your own embeddings: Retriever(embedder=embeddings)."
            )
        self._retriever = retriever
        self._scope = choose_scope(scope, retriever.scope)
        self._fields = dict(fields or {})

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings | None = None,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **kwargs: Any,
    ) -> Self:
        """Other arguments are `fields` and the Retriever's, such as `store`."""
        fields = kwargs.pop("fields", None)
        made = cls(Retriever(embedder=embedding, **kwargs), fields=fields)
        made.add_texts(texts, metadatas, ids=ids)
        return made

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **kwargs: Any,
    ) -> list[str]:
        if isinstance(texts, str):
            raise TypeError("texts must be a list of strings, not one string.")
        listed = list(texts)
        for name, given in (("metadatas", metadatas), ("ids", ids)):
            if given and len(given) != len(listed):
                raise ValueError(f"There are {len(listed)} texts, but {len(given)} {name}.")
        items = []
        for at, text in enumerate(listed):
            metadata = metadatas[at] if metadatas else {}
            fields = {
                field: metadata[key] for field, key in self._fields.items() if key in metadata
            }
            items.append(
                {"text": text, "id": ids[at] if ids else None, "metadata": metadata, **fields}
            )
        return self._retriever.add_many(items, scope=self._scope)

    def delete(self, ids: list[str] | None = None, **kwargs: Any) -> bool:
        if ids is None:
            raise ValueError("Give the ids to delete. To delete everything, use Retriever.erase.")
        self._retriever.delete(ids, scope=self._scope)
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        found = (self._retriever.get(name, scope=self._scope) for name in dict.fromkeys(ids))
        return [_document(memory) for memory in found if memory]

    def similarity_search(self, query: str, k: int = 4, **kwargs: Any) -> list[Document]:
        return [document for document, _ in self.similarity_search_with_score(query, k, **kwargs)]

    def similarity_search_with_score(
        self, query: str, k: int = 4, *, filter: Mapping[str, Any] | None = None, **kwargs: Any
    ) -> list[tuple[Document, float]]:
        """In the order of the ranking, each with its relevance from 0 to 1."""
        clauses = [
            one for one in (kwargs.pop("where", None), filter and _on_metadata(filter)) if one
        ]
        where = {"$and": clauses} if clauses else None
        hits = self._retriever.search(query, k, scope=self._scope, where=where, **kwargs)
        return [(_document(hit.memory), hit.relevance) for hit in hits]

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        return float


def _document(memory: Memory) -> Document:
    return Document(memory.text, id=memory.id, metadata=memory.metadata)


def _on_metadata(clause: Any) -> dict[str, Any]:
    if not isinstance(clause, Mapping):
        raise TypeError(f"filter must be a mapping of metadata keys, not {type(clause).__name__}.")
    joined = {key: list(map(_on_metadata, clause[key])) for key in ("$and", "$or") if key in clause}
    return joined | {f"metadata.{key}": test for key, test in clause.items() if key not in joined}

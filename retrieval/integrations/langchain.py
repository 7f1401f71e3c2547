"""A LangChain VectorStore over one scope of a Retriever."""

import math
import numbers
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, time
from typing import Any, Self

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import VectorStore

from retrieval.agent import MemoryApi
from retrieval.api import choose_scope
from retrieval.core.memory import Memory
from retrieval.core.validation import MAX_NESTING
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
        """Returns an id for each text. Blank ones are skipped. Of a repeated id, the last wins."""
        if isinstance(texts, str):
            raise TypeError("texts must be a list of strings, not one string.")
        listed = list(texts)
        for name, given in (("metadatas", metadatas), ("ids", ids)):
            if given and len(given) != len(listed):
                raise ValueError(f"There are {len(listed)} texts, but {len(given)} {name}.")
        names = [(ids and ids[at]) or secrets.token_hex(8) for at in range(len(listed))]
        items, blank = [], []
        for name, at in {name: at for at, name in enumerate(names)}.items():
            if isinstance(listed[at], str) and not listed[at].strip():
                blank.append(name)
                continue
            metadata = _as_json((metadatas and metadatas[at]) or {})
            fields = {own: metadata[key] for own, key in self._fields.items() if key in metadata}
            items.append({"text": listed[at], "id": name, "metadata": metadata, **fields})
        self._retriever.add_many(items, scope=self._scope)
        if ids and blank:
            # A page that has become blank must not go on being found by its old text.
            self._retriever.delete(blank, scope=self._scope)
        return names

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
        given = kwargs.pop("where", None), filter and _on_metadata(filter)
        clauses = [one for one in given if one]
        where = {"$and": clauses} if clauses else None
        # It sizes another store's pool of candidates. Ours is filtered before it is chosen.
        kwargs.pop("fetch_k", None)
        if (least := kwargs.pop("score_threshold", None)) is not None:
            kwargs["min_relevance"] = max(least, kwargs.get("min_relevance") or 0)
        hits = self._retriever.search(query, k, scope=self._scope, where=where, **kwargs)
        return [(_document(hit.memory), hit.relevance) for hit in hits]

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        return float


def _document(memory: Memory) -> Document:
    return Document(memory.text, id=memory.id, metadata=memory.metadata)


def _as_json(value: Any, depth: int = 0) -> Any:
    """Loaders put times and NaN into metadata. Times become ISO text, and NaN becomes null."""
    if depth > MAX_NESTING:
        return value  # The Retriever refuses it, with its own error.
    if isinstance(value, Mapping):
        return {key: _as_json(inner, depth + 1) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(inner, depth + 1) for inner in value]
    if isinstance(value, date | time):
        # pandas marks a missing time with a datetime that is not equal to itself.
        return value.isoformat() if value == value else None
    is_float = isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral)
    return None if is_float and not math.isfinite(value) else value


def _on_metadata(clause: Any) -> dict[str, Any]:
    if not isinstance(clause, Mapping):
        raise TypeError(f"filter must be a mapping of metadata keys, not {type(clause).__name__}.")
    joined = {key: list(map(_on_metadata, clause[key])) for key in ("$and", "$or") if key in clause}
    tests = {f"metadata.{key}": _as_json(test) for key, test in clause.items() if key not in joined}
    return joined | tests

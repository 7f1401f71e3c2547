"""A LangGraph store in which each namespace is a scope of a Retriever."""

import asyncio
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from heapq import merge
from itertools import takewhile
from typing import Any

from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    get_text_at_path,
)

from retrieval.agent import MemoryApi
from retrieval.core.memory import Memory
from retrieval.core.validation import MAX_NAME_CHARACTERS, check_name

__all__ = ["MemsiftStore"]

_Namespace = tuple[str, ...]
_Scored = tuple[_Namespace, Memory, float | None]
_NO_TEXT = "-"
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


class MemsiftStore(BaseStore):
    """The namespace ("users", "ann") is the scope "langgraph.users.ann". Values must be JSON.

    prefix: in place of "langgraph". Scopes without it are neither seen nor changed.
    fields: the paths in a value whose text is searched. Default: all of its text.
    """

    def __init__(
        self,
        retriever: MemoryApi,
        *,
        prefix: str = "langgraph",
        fields: Sequence[str] | None = None,
    ) -> None:
        if "." in check_name(prefix, "prefix"):
            raise ValueError("prefix must not hold a period.")
        self._retriever = retriever
        self._prefix = prefix
        self._fields = [fields] if isinstance(fields, str) else fields

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """As in LangGraph's own stores, a batch's reads do not see its writes."""
        listed = list(ops)
        results = [None if isinstance(op, PutOp) else self._read(op) for op in listed]
        puts = {(self._scope(op.namespace), op.key): op for op in listed if isinstance(op, PutOp)}
        self._retriever.add_many([self._memory(op) for op in puts.values() if op.value is not None])
        for (scope, key), op in puts.items():
            if op.value is None:
                self._retriever.delete(key, scope=scope)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _scope(self, namespace: _Namespace) -> str:
        if not all(isinstance(label, str) and label and "." not in label for label in namespace):
            raise ValueError(
                f"The labels of a namespace must be text without periods: {namespace!r}."
            )
        return ".".join([self._prefix, *namespace])

    def _namespaces(self, prefix: _Namespace) -> list[_Namespace]:
        """Those under `prefix`. Only scopes that start like it are listed, however many exist."""
        wanted = (self._prefix, *prefix)
        start = ".".join(map(str, wanted))[:MAX_NAME_CHARACTERS]
        parts = (tuple(scope.split(".")) for scope in self._retriever.scopes(prefix=start))
        return sorted(one[1:] for one in parts if one[: len(wanted)] == wanted and all(one))

    def _memory(self, op: PutOp) -> dict[str, Any]:
        scope, value, now = self._scope(op.namespace), dict(op.value or {}), datetime.now(UTC)
        paths = self._fields if op.index is None else op.index or []
        searched = value if paths is None else [get_text_at_path(value, path) for path in paths]
        text, old = "\n".join(_texts(searched)).strip(), self._retriever.get(op.key, scope=scope)
        created = (old and old.metadata.get("created_at")) or now.isoformat()
        metadata = {"value": value, "created_at": created, "indexed": bool(text)}
        text = text or _NO_TEXT
        return {"scope": scope, "id": op.key, "text": text, "timestamp": now, "metadata": metadata}

    def _read(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            memory = self._retriever.get(op.key, scope=self._scope(op.namespace))
            return Item(**_fields(op.namespace, memory)) if memory else None
        if isinstance(op, SearchOp):
            found = self._search(op)[op.offset : op.offset + op.limit]
            return [SearchItem(**_fields(at, memory), score=score) for at, memory, score in found]
        if isinstance(op, ListNamespacesOp):
            conditions = op.match_conditions or ()
            path = next((one.path for one in conditions if one.match_type == "prefix"), ())
            under = self._namespaces(tuple(takewhile(lambda label: label != "*", path)))
            fitting = (one for one in under if all(_fits(one, c) for c in conditions))
            cut = sorted({one[: op.max_depth] for one in fitting})
            return cut[op.offset : op.offset + op.limit]
        raise TypeError(f"{type(op).__name__} is not an operation of a LangGraph store.")

    def _search(self, op: SearchOp) -> list[_Scored]:
        """Each namespace is ranked alone. Relevance compares across them, so they merge by it."""
        api, wanted = self._retriever, max(op.offset + op.limit, 1)
        rankings: list[list[_Scored]] = []
        unranked: list[_Scored] = []
        for namespace in self._namespaces(tuple(op.namespace_prefix)):
            scope, where = self._scope(namespace), dict[str, Any]()
            if op.filter:
                stored = api.memories(scope=scope)
                where["id"] = {"$in": [one.id for one in stored if _passes(_value(one), op.filter)]}
            if op.query:
                indexed = where | {"metadata.indexed": {"$ne": False}}
                hits = api.search(op.query, wanted, scope=scope, where=indexed)
                rankings.append([(namespace, hit.memory, hit.relevance) for hit in hits])
                where["metadata.indexed"] = False
            newest = api.memories(where, wanted, scope=scope, newest_first=True)
            unranked += [(namespace, one, None) for one in newest]
        unranked.sort(key=lambda one: _fields(*one[:2])["updated_at"], reverse=True)
        return [*merge(*rankings, key=lambda one: -(one[2] or 0)), *unranked]


def _value(memory: Memory) -> Any:
    """A memory that came in another way has only its text."""
    return memory.metadata.get("value", {"text": memory.text})


def _fields(namespace: _Namespace, memory: Memory) -> dict[str, Any]:
    updated = memory.timestamp or datetime.fromtimestamp(0, UTC)
    times = {"created_at": memory.metadata.get("created_at", updated), "updated_at": updated}
    return {"namespace": namespace, "key": memory.id, "value": _value(memory), **times}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(inner)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield str(value)


def _fits(namespace: _Namespace, condition: MatchCondition) -> bool:
    step = -1 if condition.match_type == "suffix" else 1
    pairs = zip(condition.path[::step], namespace[::step], strict=False)
    is_deep_enough = len(namespace) >= len(condition.path)
    return is_deep_enough and all(wanted in ("*", label) for wanted, label in pairs)


def _passes(value: Any, test: Any) -> bool:
    if isinstance(test, Mapping) and any(key.startswith("$") for key in test):
        return all(_compares(value, name, bound) for name, bound in test.items())
    if isinstance(test, Mapping):
        each = (_passes(_at(value, key), one) for key, one in test.items())
        return isinstance(value, dict) and all(each)
    if isinstance(test, list | tuple):
        is_as_long = isinstance(value, list) and len(value) == len(test)
        return is_as_long and all(map(_passes, value, test))
    return bool(value == test)


def _at(value: Any, key: str) -> Any:
    """LangGraph's stores disagree about "user.name". It is tried as one key, then as a path."""
    if key in value:
        return value[key]
    for step in key.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _compares(value: Any, name: str, bound: Any) -> bool:
    if name in ("$eq", "$ne"):
        return bool(value == bound) == (name == "$eq")
    if name not in _ORDERINGS:
        raise ValueError(f"A filter has no operator {name!r}.")
    try:
        return bool(_ORDERINGS[name](float(value), float(bound)))
    except (TypeError, ValueError):
        return isinstance(value, str) and isinstance(bound, str) and _ORDERINGS[name](value, bound)

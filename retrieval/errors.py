"""The library's own failures. Bad arguments raise ValueError or TypeError instead."""


class RetrievalError(Exception):
    """Base of every error that memsift defines."""


class StoreError(RetrievalError):
    """The store cannot be opened, read or written."""


class EmbedderError(RetrievalError):
    """The embedder is unavailable, failed, or is not the one that the store was written with."""


class EmbedderUnavailable(EmbedderError):
    """It would fail for any text just now, so there is no use in trying another."""


class UnknownMemoryError(RetrievalError, ValueError):
    """An id names no memory in its scope."""

    def __init__(self, memory_id: str, scope: str, named_by: str = "") -> None:
        super().__init__(memory_id, scope, named_by)

    def __str__(self) -> str:
        memory_id, scope, named_by = self.args
        origin = f" (named by {named_by})" if named_by else ""
        return f"Scope {scope!r} has no memory {memory_id!r}{origin}."

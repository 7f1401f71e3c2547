"""memsift finds the right memory for an AI agent: locally, on a CPU, with no LLM."""

from typing import TYPE_CHECKING

from retrieval import shadows as _shadows  # noqa: F401
from retrieval.core.memory import Memory
from retrieval.core.results import Explanation, Hit, Remembered, Results
from retrieval.errors import EmbedderError, RetrievalError, StoreError, UnknownMemoryError
from retrieval.rank.classic import ClassicBlend
from retrieval.system.lazy import lazy_names

if TYPE_CHECKING:
    from retrieval.agent.memory import AgentMemory
    from retrieval.client.client import connect
    from retrieval.retriever import Retriever
else:
    __getattr__ = lazy_names(
        __name__,
        {"AgentMemory": "agent.memory", "connect": "client.client", "Retriever": "retriever"},
    )

__all__ = [
    "AgentMemory",
    "ClassicBlend",
    "EmbedderError",
    "Explanation",
    "Hit",
    "Memory",
    "Remembered",
    "Results",
    "RetrievalError",
    "Retriever",
    "StoreError",
    "UnknownMemoryError",
    "connect",
]

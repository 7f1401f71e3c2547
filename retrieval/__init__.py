"""memsift finds the right memory for an AI agent: locally, on a CPU, with no LLM."""

from retrieval import shadows as _shadows  # noqa: F401
from retrieval.agent.memory import AgentMemory
from retrieval.client.client import connect
from retrieval.core.memory import Memory
from retrieval.core.results import Explanation, Hit, Remembered, Results
from retrieval.errors import EmbedderError, RetrievalError, StoreError, UnknownMemoryError
from retrieval.rank.classic import ClassicBlend
from retrieval.retriever import Retriever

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

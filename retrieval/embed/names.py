"""What an embedder's name says: where the model is, and how it must be used."""

import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl

from retrieval.core.validation import suggest
from retrieval.embed.base import DEFAULT_MODEL, STOCK_MODEL

HOSTED_PREFIX = "openai:"
OBJECT_PREFIX = "object "
"""Starts the name of an embedder that cannot be loaded by name."""

_SETTINGS = ("query", "document", "pooling")
_BGE_QUERY = "Represent this sentence for searching relevant passages: "


class Usage(NamedTuple):
    """How a model must be used. None is not stated."""

    query: str | None = None
    """The prefix of a query."""
    document: str | None = None
    pooling: str | None = None

    def over(self, other: "Usage") -> "Usage":
        """What this states, and for the rest what the other does."""
        return Usage(*(b if a is None else a for a, b in zip(self, other, strict=True)))


def canonical_name(name: str | os.PathLike[str]) -> str:
    """The name that a store records. A folder is made absolute, so any directory will do."""
    text = os.fspath(name)
    if not text.strip() or text.strip() == HOSTED_PREFIX:
        raise ValueError("embedder must name a model. For keywords only, use embedder=False.")
    if "://" in text.partition("?")[0]:
        # The address is not repeated, because it may hold a key.
        raise ValueError(
            "embedder takes a model's name, not an address. For a server with OpenAI's API, set "
            "OPENAI_BASE_URL to its address (it usually ends in /v1) and name the embedder "
            "openai:MODEL. For a model on the Hugging Face hub, give its id: OWNER/MODEL."
        )
    source = split_name(text)[0]
    if source in (DEFAULT_MODEL, STOCK_MODEL) or source.startswith(HOSTED_PREFIX):
        return text
    folder = Path(source).expanduser()
    is_folder = not isinstance(name, str) or source.startswith((".", "~")) or folder.is_dir()
    return str(folder.resolve()) + text[len(source) :] if is_folder else text


def split_name(name: str) -> tuple[str, Usage]:
    """The model, and the settings that follow it as in a URL: `MODEL?query=...&pooling=cls`."""
    source, mark, settings = name.partition("?")
    if not mark or Path(name).expanduser().is_dir():
        return name, Usage()
    stated = dict(parse_qsl(settings, keep_blank_values=True))
    if unknown := sorted(stated.keys() - _SETTINGS):
        raise ValueError(
            f"The embedder {source} has no setting {unknown[0]!r}. {suggest(unknown[0], _SETTINGS)}"
        )
    return source, Usage(**stated)


def family_usage(source: str) -> Usage:
    """For the families that say how they are used only in their model cards."""
    words = set(Path(source).name.lower().replace(":", "-").split("-"))
    if "e5" in words and "instruct" not in words:
        return Usage("query: ", "passage: ", "mean")
    if words >= {"bge", "en"} or words >= {"mxbai", "embed"}:
        return Usage(_BGE_QUERY, "", "cls")
    if words >= {"nomic", "embed", "text"}:
        return Usage("search_query: ", "search_document: ", "mean")
    return Usage(pooling="cls" if "bge" in words else None)

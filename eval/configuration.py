"""One way of searching that an evaluation compares with others."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rerank import RerankSettings
from rerank.settings import PARSERS, parse_switch, read_settings
from retrieval.api import MODES
from retrieval.core.validation import suggest

PLAIN = "plain"
CLASSIC = "classic"
LANCEDB = "lancedb"
_ALL_MODES = (PLAIN, CLASSIC, LANCEDB, *MODES)
_RERANK_KEYS = {
    "checkpoint": "model_path",
    "margin": "merge_margin",
    "replacements": "max_replacements",
    "pool": "wide_top_k",
    "reorder": "reorder",
    "sha256": "sha256",
}
_KEYS = ("name", "mode", "embedder", "dimensions", "weights", "rerank", *_RERANK_KEYS)


@dataclass(frozen=True)
class Configuration:
    name: str
    mode: str = "memory"
    embedder: str | None = None
    dimensions: int | None = None
    weights: str | None = None
    rerank: RerankSettings | None = None
    baseline: str | None = None
    """The name of the configuration that it is compared with."""


def standard(embedder: str | None, *, rerank: bool = True) -> list[Configuration]:
    """Every mode against `plain`, and the reranker against the first stage under it."""
    chosen = [Configuration(PLAIN, PLAIN, embedder)]
    chosen += [Configuration(mode, mode, embedder, baseline=PLAIN) for mode in reversed(MODES)]
    if rerank:
        settings = read_settings(os.environ)
        chosen += [
            Configuration(f"{mode}+rerank", mode, embedder, rerank=settings, baseline=mode)
            for mode in ("rrf", "memory")
        ]
    return chosen


def parse_configurations(specs: Sequence[str], embedder: str | None) -> list[Configuration]:
    """From texts such as "mode=rrf,margin=0.2" or "dense". The first is the baseline."""
    parsed = []
    for spec in specs:
        try:
            parsed.append(_parse(spec, embedder))
        except ValueError as error:
            raise ValueError(f"In the configuration {spec!r}: {error}") from None
    if len({one.name for one in parsed}) < len(parsed):
        raise ValueError("Two configurations have the same name.")
    return [parsed[0], *(replace(one, baseline=parsed[0].name) for one in parsed[1:])]


def _parse(spec: str, embedder: str | None) -> Configuration:
    given: dict[str, str] = {}
    for part in filter(None, map(str.strip, spec.split(","))):
        key, equals, value = map(str.strip, part.partition("="))
        if not equals:
            key, value = (key, "on") if key in ("rerank", "reorder") else ("mode", key)
        if key not in _KEYS:
            raise ValueError(f"there is no key {key!r}. {suggest(key, _KEYS)}")
        given[key] = value
    if (mode := given.get("mode", "memory")) not in _ALL_MODES:
        raise ValueError(f"mode {mode!r} is unknown. {suggest(mode, _ALL_MODES)}")
    changes: dict[str, Any] = {
        field: PARSERS[field](given[key]) for key, field in _RERANK_KEYS.items() if key in given
    }
    is_reranked = parse_switch(given["rerank"]) if "rerank" in given else bool(changes)
    if is_reranked and mode not in MODES:
        raise ValueError(f"the mode {mode} has no reranker.")
    return Configuration(
        given.get("name", spec),
        mode,
        given.get("embedder", embedder),
        int(given["dimensions"]) if "dimensions" in given else None,
        given.get("weights"),
        replace(read_settings(os.environ), **changes) if is_reranked else None,
    )

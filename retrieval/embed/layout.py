"""What a model's folder says about turning its token vectors into one vector for the text.

The files are those of sentence-transformers, and mean what they mean there.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from retrieval.embed.names import Usage, family_usage

MAX_TOKENS = 512
POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


class Dense(NamedTuple):
    """A linear layer that follows the pooling."""

    folder: Path
    activation: str
    """The name of a class in torch.nn."""


class Layout(NamedTuple):
    query_prefix: str = ""
    document_prefix: str = ""
    pooling: tuple[str, ...] = ()
    """The results of several modes are joined. Empty if nothing states it, which gives the mean."""
    pools_prefix: bool = True
    """Whether the prefix's tokens count in the pooling."""
    dense: tuple[Dense, ...] = ()
    max_tokens: int = MAX_TOKENS
    lowers_case: bool = False

    def pool(self, states: Any, skipped: int = 0, library: Any = np) -> Any:
        """One vector from a text's token vectors, without the first `skipped`.

        `library` is numpy or torch, whichever `states` belongs to.
        """
        parts = [_pool(mode, states[skipped:], skipped, library) for mode in self.pooling]
        return library.concatenate(parts) if parts else states.mean(0)


def _pool(mode: str, states: Any, skipped: int, library: Any) -> Any:
    match mode:
        case "cls":
            return states[0]
        case "lasttoken":
            return states[-1]
        case "max":
            return library.amax(states, 0)
        case "mean_sqrt_len_tokens":
            return states.sum(0) / len(states) ** 0.5
        case "weightedmean":
            places = skipped + 1 + library.arange(len(states), dtype=states.dtype)
            return places @ states / places.sum()
    return states.mean(0)


def read_layout(folder: Path, source: str, stated: Usage) -> Layout:
    """What the name states comes first, then the folder's files, then the model's family."""
    pooling, dense = _modules(folder)
    usage = stated.over(_prompts(folder)).over(family_usage(source))
    named = pooling.get("pooling_mode")
    modes = [named] if isinstance(named, str) else named
    modes = modes or [mode for flag, mode in POOLING_FLAGS.items() if pooling.get(flag)]
    if usage.pooling and (stated.pooling or not modes):
        modes = [usage.pooling]
    if unknown := set(modes) - set(POOLING_FLAGS.values()):
        known = ", ".join(POOLING_FLAGS.values())
        raise ValueError(f"its pooling must be one of {known}, not {unknown.pop()!r}")
    encoder = _read(folder / "sentence_bert_config.json")
    longest = _read(folder / "tokenizer_config.json").get("model_max_length") or MAX_TOKENS
    return Layout(
        usage.query or "",
        usage.document or "",
        tuple(modes),
        pooling.get("include_prompt", True),
        dense,
        encoder.get("max_seq_length") or int(min(longest, MAX_TOKENS)),
        encoder.get("do_lower_case", False),
    )


def _modules(folder: Path) -> tuple[dict[str, Any], tuple[Dense, ...]]:
    """The pooling's config, and the layers after it."""
    pooling, dense, is_normalised = {}, [], False
    for module in _read(folder / "modules.json"):
        kind, own = module["type"].rpartition(".")[2], folder / module["path"]
        if kind in ("Pooling", "Dense") and not (own / "config.json").is_file():
            raise ValueError(f"modules.json lists {module['path']}, which has no config.json")
        if kind == "Pooling":
            pooling = _read(own / "config.json")
        elif kind == "Dense" and not is_normalised:
            activation = _read(own / "config.json")["activation_function"]
            dense.append(Dense(own, activation.rpartition(".")[2]))
        elif kind == "Normalize":
            is_normalised = True
        elif kind != "Transformer":
            raise ValueError(f"its {kind} module is not supported; pass the model as an object")
    return pooling, tuple(dense)


def _prompts(folder: Path) -> Usage:
    config = _read(folder / "config_sentence_transformers.json")
    prompts = config.get("prompts") or {}
    # sentence-transformers saves empty prompts for every model, so those state nothing.
    if not any(prompts.values()):
        return Usage()
    default = prompts.get(config.get("default_prompt_name"), "")
    documents = (prompts.get(key) for key in ("document", "passage", "corpus"))
    return Usage(prompts.get("query") or default, next(filter(None, documents), default))


def _read(path: Path) -> Any:
    return json.loads(path.read_text("utf-8")) if path.is_file() else {}

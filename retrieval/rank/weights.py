"""The weights of the ranking and of the prompt's judgements, as a small JSON file."""

import json
import logging
import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from retrieval.core.validation import suggest

SHIPPED = {
    False: Path(__file__).with_name("weights.json"),
    True: Path(__file__).with_name("default_model_weights.json"),
}
"""By whether a search has the default embedder's vectors."""
_VERSION = 2

Section = Mapping[str, float]
_NONE: Section = MappingProxyType({})


class Weights(NamedTuple):
    signals: Section = _NONE
    relevance: Section = _NONE
    changes: Section = _NONE
    """Whether a later memory replaces an earlier one."""
    need: Section = _NONE
    """Whether a turn needs any memory."""
    memory: Section = _NONE
    """Whether it needs this one."""
    sentence: Section = _NONE
    """Whether this is the sentence of it that matters."""
    embedder: str | None = None
    """The name of the embedder that they were tuned for. None serves any."""

    @staticmethod
    @cache
    def shipped(has_default_model: bool) -> "Weights":
        content = json.loads(SHIPPED[has_default_model].read_text("utf-8"))
        own = Weights(*(content[name] for name in SECTIONS))
        return own.over(Weights.shipped(False)) if has_default_model else own

    @staticmethod
    def from_file(path: Path) -> "Weights":
        try:
            return Weights.from_json(path.read_bytes(), str(path), strict=True)
        except OSError as error:
            raise ValueError(f"The weights file {path} cannot be read: {error.strerror}.") from None

    @staticmethod
    def from_json(text: str | bytes, source: str, *, strict: bool = False) -> "Weights":
        """Only the weights that it states. Only `strict` refuses unknown ones."""
        try:
            content = json.loads(text)
            if content.get("version") == 1:
                logging.getLogger("memsift").warning(
                    "The weights in %s are for the signals of memsift 0.1.0, so the shipped ones "
                    "are used. Run `memsift tune` to fit new ones.",
                    source,
                )
                return Weights()
            if content.get("version") != _VERSION:
                raise ValueError(f"its version must be {_VERSION}")
            if not isinstance(embedder := content.get("embedder"), str | None):
                raise ValueError(f"embedder must be a name, not {embedder!r}")
            sections = {name: _read(content, name, strict) for name in SECTIONS}
        except (ValueError, AttributeError, OverflowError) as error:
            raise ValueError(f"The weights in {source} cannot be used: {error}.") from None
        return Weights(**sections, embedder=embedder)

    def over(self, other: "Weights") -> "Weights":
        """These, and the other's for any that these leave out."""
        merged = {name: {**getattr(other, name), **getattr(self, name)} for name in SECTIONS}
        return Weights(**merged, embedder=self.embedder)

    def to_json(self, fitted_on: str) -> str:
        sections = {
            section: {name: round(value, 3) for name, value in getattr(self, section).items()}
            for section in SECTIONS
        }
        about = {"version": _VERSION, "embedder": self.embedder, "fitted_on": fitted_on}
        return json.dumps(about | sections, indent=2) + "\n"


SECTIONS = Weights._fields[:-1]


def _read(content: Any, section: str, strict: bool) -> dict[str, float]:
    weights = {}
    known = getattr(Weights.shipped(True), section)
    for name, value in content.get(section, {}).items():
        if type(value) not in (int, float) or not math.isfinite(value):
            raise ValueError(f"{name} must be a number, not {value!r}")
        if name in known:
            weights[name] = float(value)
        elif strict:
            raise ValueError(f"there is no {name!r}. {suggest(name, known)}"[:-1])
    return weights

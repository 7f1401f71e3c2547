"""The weights of the signals and of the relevance estimate, as a small JSON file."""

import json
import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from retrieval.core.validation import suggest

SHIPPED = Path(__file__).with_name("weights.json")
_VERSION = 2
_SECTIONS = ("signals", "relevance")


@dataclass(frozen=True)
class Weights:
    signals: Mapping[str, float]
    relevance: Mapping[str, float]
    embedder: str | None = None
    """The name of the embedder that they were tuned for. None serves any."""

    @staticmethod
    @cache
    def shipped() -> "Weights":
        content = json.loads(SHIPPED.read_text("utf-8"))
        return Weights(content["signals"], content["relevance"])

    @staticmethod
    def from_file(path: Path) -> "Weights":
        try:
            return Weights.from_json(path.read_bytes(), str(path), strict=True)
        except OSError as error:
            raise ValueError(f"The weights file {path} cannot be read: {error.strerror}.") from None

    @staticmethod
    def from_json(text: str | bytes, source: str, *, strict: bool = False) -> "Weights":
        """A weight that is left out keeps its shipped value. Only `strict` refuses unknown ones."""
        shipped = Weights.shipped()
        try:
            content = json.loads(text)
            if content.get("version") == 1:
                logging.getLogger("memsift").warning(
                    "The weights in %s are for the signals of memsift 0.1.0, so the shipped ones "
                    "are used. Run `memsift tune` to fit new ones.",
                    source,
                )
                return shipped
            if content.get("version") != _VERSION:
                raise ValueError(f"its version must be {_VERSION}")
            if not isinstance(embedder := content.get("embedder"), str | None):
                raise ValueError(f"embedder must be a name, not {embedder!r}")
            signals, relevance = (
                _read(content, name, getattr(shipped, name), strict) for name in _SECTIONS
            )
        except (ValueError, AttributeError, OverflowError) as error:
            raise ValueError(f"The weights in {source} cannot be used: {error}.") from None
        return Weights(signals, relevance, embedder)

    def to_json(self, fitted_on: str) -> str:
        sections = {
            section: {name: round(value, 3) for name, value in getattr(self, section).items()}
            for section in _SECTIONS
        }
        about = {"version": _VERSION, "embedder": self.embedder, "fitted_on": fitted_on}
        return json.dumps(about | sections, indent=2) + "\n"


def _read(
    content: Any, section: str, defaults: Mapping[str, float], strict: bool
) -> dict[str, float]:
    weights = dict(defaults)
    for name, value in content.get(section, {}).items():
        if type(value) not in (int, float) or not math.isfinite(value):
            raise ValueError(f"{name} must be a number, not {value!r}")
        if name in weights:
            weights[name] = float(value)
        elif strict:
            raise ValueError(f"there is no {name!r}. {suggest(name, weights)}"[:-1])
    return weights

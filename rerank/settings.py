"""The reranker's settings, and the environment variables that give them."""

import numbers
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

SWITCH = "EXPERIMENTAL_TRANSFORMER_RERANK"
DEFAULT_POOL = 50


@dataclass(frozen=True, kw_only=True)
class RerankSettings:
    """Passing one turns the reranker on, and no environment variable is read."""

    model_path: str | os.PathLike[str] | None = None
    """A local checkpoint folder. None is the shipped one."""
    max_replacements: int = 1
    merge_margin: float = 0.3
    """By how much, on scores from 0 to 1, a challenger must beat the incumbent."""
    wide_top_k: int = DEFAULT_POOL
    """The size of the pool. A search with a larger k has a pool of k."""
    sha256: str | None = None
    """The expected digest of the folder's SHA256SUMS file."""
    reorder: bool = False
    """Sort the whole pool by the reranker's score instead of swapping."""

    def __post_init__(self) -> None:
        _check_number("max_replacements", self.max_replacements, numbers.Integral, 0, None)
        _check_number("wide_top_k", self.wide_top_k, numbers.Integral, 1, None)
        _check_number("merge_margin", self.merge_margin, numbers.Real, 0, 1)
        if not isinstance(self.model_path, str | os.PathLike | None):
            raise TypeError(f"model_path must be a folder's path, not {self.model_path!r}.")
        if not isinstance(self.reorder, bool):
            raise TypeError(f"reorder must be True or False, not {self.reorder!r}.")
        if self.sha256 is not None and not re.fullmatch("[0-9a-fA-F]{64}", str(self.sha256)):
            raise ValueError(f"sha256 must be 64 hexadecimal digits, not {self.sha256!r}.")


def _check_number(name: str, value: Any, kind: type, least: int, most: int | None) -> None:
    noun = "a whole number" if kind is numbers.Integral else "a number"
    wanted = f"{name} must be {noun} from {least} {'up' if most is None else f'to {most}'}"
    if isinstance(value, bool) or not isinstance(value, kind):
        raise TypeError(f"{wanted}, not {value!r}.")
    number: Any = value
    if not number >= least or (most is not None and number > most):
        raise ValueError(f"{wanted}, not {value!r}.")


def parse_switch(text: str) -> bool:
    word = text.strip().lower()
    if word not in ("1", "true", "yes", "on", "0", "false", "no", "off", ""):
        raise ValueError("use one of 1, true, yes, on, 0, false, no, off.")
    return word in ("1", "true", "yes", "on")


PARSERS: dict[str, Callable[[str], Any]] = {
    "model_path": str,
    "max_replacements": int,
    "merge_margin": float,
    "wide_top_k": int,
    "sha256": str,
    "reorder": parse_switch,
}
VARIABLES = {name: f"TRANSFORMER_RERANK_{name.upper()}" for name in PARSERS}


def is_switched_on(environ: Mapping[str, str]) -> bool:
    try:
        return parse_switch(environ.get(SWITCH, ""))
    except ValueError as error:
        raise ValueError(f"{SWITCH}={environ[SWITCH]!r} is not valid: {error}") from None


def read_settings(environ: Mapping[str, str]) -> RerankSettings:
    """An empty variable counts as unset. A malformed one raises, by name."""
    given: dict[str, Any] = {}
    for name, variable in VARIABLES.items():
        if text := environ.get(variable, "").strip():
            try:
                given[name] = PARSERS[name](text)
                RerankSettings(**given)
            except ValueError as error:
                raise ValueError(f"{variable}={text!r} is not valid: {error}") from None
    return RerankSettings(**given)

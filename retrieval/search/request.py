"""The checked options of a search."""

import os
from datetime import tzinfo
from typing import NamedTuple

from rerank import RerankSettings
from rerank.settings import SWITCH, VARIABLES, is_switched_on, read_settings
from retrieval.api import MODES, Mode, SearchOptions, check_options
from retrieval.core.instants import current_instant, find_zone, parse_instant, parse_period
from retrieval.core.validation import check_count, check_fraction, suggest
from retrieval.core.where import Condition, parse_where

MAX_K = 10_000


class Request(NamedTuple):
    """Times are microseconds since 1970. `rerank` is None if the reranker is off."""

    scopes: tuple[str, ...]
    k: int
    where: Condition | None
    now: int
    as_of: int | None
    zone: tzinfo
    min_relevance: float | None
    mode: Mode
    exact: bool
    rerank: RerankSettings | None


def read_request(
    k: object,
    options: SearchOptions,
    scopes: tuple[str, ...],
    zone: tzinfo,
    rerank: RerankSettings | None,
) -> Request:
    """`scopes` and `rerank` are already settled. `zone` applies unless the options name one."""
    check_options(options, SearchOptions, "search")
    if (k := check_count(k, "k", 1)) > MAX_K:
        raise ValueError(f"k is {k:,}; the limit is {MAX_K:,}. To list memories, use memories().")
    if (mode := options.get("mode", "memory")) not in MODES:
        raise ValueError(f"mode {mode!r} is unknown. {suggest(mode, MODES)}")
    zone, now, as_of = read_clock(options, zone)
    where, exact = parse_where(options.get("where"), zone), bool(options.get("exact"))
    if (least := options.get("min_relevance")) is not None:
        least = check_fraction(least, "min_relevance")
    return Request(scopes, k, where, now, as_of, zone, least, mode, exact, rerank)


def read_clock(options: SearchOptions, zone: tzinfo) -> tuple[tzinfo, int, int | None]:
    """The zone, `now` and `as_of` of a search. `zone` applies unless the options name one."""
    if (name := options.get("timezone")) is not None:
        zone = find_zone(name)
    # A date means its whole day, so what happened on it is not yet "later".
    given = options.get("as_of")
    as_of = None if given is None else parse_period(given, zone, "as_of")[1]
    if (given := options.get("now")) is not None:
        return zone, parse_instant(given, zone, "now"), as_of
    return zone, current_instant() if as_of is None else as_of, as_of


class RerankChoice:
    """Whether to rerank: the call decides, else the constructor, else the environment."""

    def __init__(self, choice: bool | RerankSettings | None) -> None:
        # Copied now, so that a later `rerank=True` sees the environment of construction.
        names = (SWITCH, *VARIABLES.values())
        self._environ = {name: os.environ[name] for name in names if name in os.environ}
        self._settings: RerankSettings | None = None
        self.default: RerankSettings | None = None
        self.default = self.settle(is_switched_on(self._environ) if choice is None else choice)
        self._settings = self.default

    def settle(self, choice: bool | RerankSettings | None) -> RerankSettings | None:
        """The settings to use, or None for off."""
        if choice is None:
            return self.default
        if choice is True:
            self._settings = self._settings or read_settings(self._environ)
            return self._settings
        if choice is False or isinstance(choice, RerankSettings):
            return choice or None
        raise TypeError(f"rerank must be True, False, None or a RerankSettings, not {choice!r}.")

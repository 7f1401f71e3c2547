"""Which column or key holds which field, and which one looks as if it should."""

import re
from collections.abc import Container, Iterable, Mapping
from functools import lru_cache
from typing import Any

from retrieval.formats.parsed import Remark

Aliases = Mapping[str, tuple[str, ...]]
"""For each field, the other names that it goes by, best first. The first field is required."""

_SPEAKER_WORDS = set(
    "author by from nick nickname participant person poster sender speaker user username who "
    "writer".split()
)
_TIME_WORDS = set("at created date datetime day epoch posted sent time timestamp ts when".split())
_DATE = re.compile(
    r"(?:[A-Za-z]{3,9},? )?(?:[0-9]{4}[-/.年][0-9]{1,2}[-/.月][0-9]{1,2}"
    r"|[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4}|[0-9]{1,2}/[0-9]{1,2}/[0-9]{2}"
    r"|[0-9]{1,2}[- ][A-Za-z]{3,9}[- ][0-9]{4}|[A-Za-z]{3,9} [0-9]{1,2}, [0-9]{4})(?![0-9])"
)
_EPOCH = re.compile(r"1[0-9]{9}(?:[0-9]{3}){0,3}(?:\.[0-9]+)?")


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    """So that "Created At", "created_at" and "createdAt" are one name."""
    return re.sub(r"[\W_]+", "", name.casefold())


def match_columns(
    names: Iterable[str], aliases: Aliases, chosen: Mapping[str, str]
) -> dict[str, str]:
    """From field to name. What the user has `chosen` goes first, and no name serves twice."""
    free: dict[str, str] = {}
    for name in names:
        if plain(name) not in free or name in aliases:
            free[plain(name)] = name
    matched = {
        field: free.pop(plain(name)) for field, name in chosen.items() if plain(name) in free
    }
    for field, others in aliases.items():
        if field not in chosen:
            for name in map(plain, (field, *others)):
                if name in free:
                    matched[field] = free.pop(name)
                    break
    return matched


def unused_fields(filled: Container[str], rest: Mapping[str, Any]) -> list[Remark]:
    """For the speaker and the time, unless `filled`, the first key of `rest` that may hold it."""
    remarks = []
    for field, noun, fits in (("speaker", "speaker", _is_speaker), ("timestamp", "time", _is_time)):
        names = () if field in filled else (n for n, value in rest.items() if fits(n, value))
        if name := next(iter(names), ""):
            option = f"{field}={name}" if re.fullmatch(r"\w+", name) else repr(f"{field}={name}")
            advice = f"To use it, import with --column {option}"
            remarks.append(Remark(f"{name!r} looks like a {noun}. {advice}"))
    return remarks


def _is_speaker(name: str, value: Any) -> bool:
    is_named = _words(name) == {"name"} or not _words(name).isdisjoint(_SPEAKER_WORDS)
    return is_named and isinstance(value, str | dict) and bool(value) and not _is_time(name, value)


def _is_time(name: str, value: Any) -> bool:
    if isinstance(value, str) and len(value) < 60 and _DATE.match(value):
        return True
    is_named = not _words(name).isdisjoint(_TIME_WORDS)
    return is_named and type(value) in (str, int, float) and bool(_EPOCH.fullmatch(str(value)))


@lru_cache(maxsize=1024)
def _words(name: str) -> frozenset[str]:
    """So that "sentBy", "sent_by" and "Sent by" have the same words. A long name is no field's."""
    return frozenset(word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", name[:100]))

"""Warn of keys that look like a speaker or a time, where a memory would go without one."""

import re
from collections.abc import Container, Mapping
from functools import lru_cache
from typing import Any

from retrieval.formats.parsed import Remark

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


def unused_fields(filled: Container[str], rest: Mapping[str, Any]) -> list[Remark]:
    """For the speaker and the time, unless `filled`, the first key of `rest` that may hold it."""
    remarks = []
    for field, noun, fits in (("speaker", "speaker", _is_speaker), ("timestamp", "time", _is_time)):
        names = () if field in filled else (n for n, value in rest.items() if fits(n, value))
        if name := next(iter(names), ""):
            option = f"{field}={name}" if re.fullmatch(r"\w+", name) else repr(f"{field}={name}")
            remarks.append(
                Remark(f"{name!r} looks like a {noun}. To use it, import with --column {option}")
            )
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

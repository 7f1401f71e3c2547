"""Dates as people and spreadsheets spell them. What could be two dates is never guessed."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

from dateutil import parser

from retrieval.core.instants import parse_instant
from retrieval.formats.parsed import AmbiguousError, DateOrder

_NUMBER = re.compile(r"-?[0-9]+(?:[.,][0-9]+)?")
_IN_DIGITS = re.compile(
    r"(?<![0-9:./-])([0-9]{1,2})([-/.]) ?([0-9]{1,2})\2 ?([0-9]{4}|[0-9]{2})(?![0-9:])"
)
_CHINESE = re.compile(r"([0-9]{4})\s*[年년]\s*([0-9]{1,2})\s*[月월]\s*([0-9]{1,2})\s*[日号일]")
# dateutil reads "GMT+2" as POSIX does, with the sign reversed.
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC)\s*(?=[-+][0-9])|(?<=[0-9]{4}) \([^)]*\)$")
_NO_VALUE = {"", "-", "--", "n/a", "na", "nan", "nat", "none", "null", "unknown", "#n/a"}
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_SPREADSHEET_DAYS = (10_000, 100_000)
_LEAST_EPOCH = 10**8
_LONGEST = 100


def is_missing(value: object) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in _NO_VALUE)


class TimeReader:
    """For one file. `survey` gives all of its times, if they are needed to tell day from month."""

    def __init__(self, order: DateOrder | None, survey: Callable[[], Iterable[object]]) -> None:
        self._order, self._survey = order, survey

    def read(self, value: Any, place: str) -> Any:
        """A value that `add` takes. Raises ValueError if it is no time."""
        if is_missing(value):
            return None
        try:
            parse_instant(read := self._read(value, place), UTC, "a time")
        except (TypeError, OverflowError) as error:
            raise ValueError(str(error)) from None
        return read

    def read_or_none(self, value: Any, place: str) -> Any:
        try:
            return self.read(value, place)
        except AmbiguousError:
            raise
        except ValueError:
            return None

    def _read(self, value: Any, place: str) -> Any:
        if not isinstance(value, str):
            return _from_number(value) if type(value) in (int, float) else value
        text = " ".join(unicodedata.normalize("NFKC", value).split())
        if _NUMBER.fullmatch(text) and len(text) != len("20260105"):
            return _from_number(float(text.replace(",", ".")))
        for kind in (date, datetime):
            with suppress(ValueError):
                return kind.fromisoformat(text)
        if _NUMBER.fullmatch(text):
            return _from_number(float(text.replace(",", ".")))
        text = _IN_DIGITS.sub(lambda match: self._as_iso(match, place), text[:_LONGEST], 1)
        return _spelt(_CHINESE.sub(r"\1-\2-\3 ", text), value)

    def _as_iso(self, match: re.Match[str], place: str) -> str:
        first, second, year = int(match[1]), int(match[3]), int(match[4])
        if first != second and self._order is None:
            self._order = self._infer_order(match, place)
        day, month = (second, first) if self._order == "mdy" else (first, second)
        century = 0 if len(match[4]) == 4 else 1900 if year >= 69 else 2000
        if not 1 <= month <= 12:
            raise ValueError(f"{match[0]!r} has no month {month}")
        return f"{century + year:04}-{month:02}-{day:02}"

    def _infer_order(self, first: re.Match[str], place: str) -> DateOrder:
        proof: dict[DateOrder, str] = {}
        for value in self._survey():
            if isinstance(value, str) and (match := _IN_DIGITS.search(value[:_LONGEST])):
                left, right = int(match[1]), int(match[3])
                if min(left, right) <= 12 < max(left, right) <= 31:
                    proof.setdefault("dmy" if left > right else "mdy", match[0])
        if len(proof) == 1:
            return next(iter(proof))
        # Nobody writes the month first with dots.
        if not proof and first[2] == ".":
            return "dmy"
        both = " and ".join(proof.values())
        why = f"the file has both {both}" if proof else "no other date tells"
        raise AmbiguousError(
            f"{place}: {first[0]!r} may have its day or its month first, and {why}. "
            "Give --date-order dmy or --date-order mdy."
        )


def _from_number(number: float) -> datetime | float:
    if _SPREADSHEET_DAYS[0] <= number < _SPREADSHEET_DAYS[1]:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    if not abs(number) >= _LEAST_EPOCH:
        raise ValueError(f"{number!r} is neither an epoch time nor a spreadsheet's date")
    if 19 * 10**12 <= number < 21 * 10**12:
        return datetime.strptime(f"{number:.0f}", "%Y%m%d%H%M%S")
    return number


def _spelt(text: str, original: str) -> datetime:
    def offset(name: str | None, seconds: int | None) -> int | None:
        if name and seconds is None:
            raise ValueError(f"the zone {name} is not the same everywhere; use an offset")
        return seconds

    try:
        # Parsed twice, to see whether any part of the date came from the default.
        one, other = (
            parser.parse(_NAMED_OFFSET.sub("", text), default=default, tzinfos=offset)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        if one.utcoffset() != other.utcoffset() or one != other:
            raise ValueError("it lacks a day, month or year")
    except (ValueError, ArithmeticError) as error:
        cause = "" if isinstance(error, parser.ParserError) else f": {error}"
        raise ValueError(f"{original[:60]!r} is not a date{cause}") from None
    return one

"""Points in time: what callers give, and the microseconds since 1970 that are stored."""

import math
import numbers
import re
import time
from datetime import UTC, date, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

TimeLike = datetime | date | str | int | float

DAY = 86_400_000_000
BEGINNING = -(2**62)
"""Earlier than any instant that can be stored."""
NEVER = 2**62
"""Later than any instant that can be stored."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
# A year's room at both ends keeps calendar arithmetic in any zone from overflowing.
_EARLIEST = (datetime(2, 1, 1, tzinfo=UTC) - _EPOCH) // _MICROSECOND
_LATEST = (datetime(9998, 1, 1, tzinfo=UTC) - _EPOCH) // _MICROSECOND
_EPOCH_TEXT = re.compile(r"-?[0-9]{9,19}(\.[0-9]+)?")


def current_instant() -> int:
    return time.time_ns() // 1000


def to_datetime(instant: int, zone: tzinfo = UTC) -> datetime:
    moment = _EPOCH + _MICROSECOND * instant
    return moment if zone is UTC else moment.astimezone(zone)


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def parse_instant(value: object, zone: tzinfo, name: str) -> int:
    """Read a datetime, date, ISO 8601 text or epoch number. Naive values are in `zone`."""
    return parse_period(value, zone, name)[0]


def parse_period(value: object, zone: tzinfo, name: str) -> tuple[int, int]:
    """The first and last microsecond that `value` stands for: a date is its whole day."""
    read = _read_text(value, name) if isinstance(value, str) else value
    try:
        if isinstance(read, datetime):
            first = last = from_datetime(read if read.tzinfo else read.replace(tzinfo=zone))
        elif isinstance(read, date):
            midnight = datetime(read.year, read.month, read.day, tzinfo=zone)
            first, last = from_datetime(midnight), from_datetime(midnight + timedelta(1)) - 1
        elif isinstance(read, numbers.Real) and not isinstance(read, bool):
            first = last = _from_epoch(float(read))
        else:
            kinds = "a datetime, a date, ISO 8601 text or an epoch number"
            raise TypeError(f"{name} must be {kinds}, not {type(value).__name__}.")
    except OverflowError:
        first = last = NEVER
    if not _EARLIEST <= first < _LATEST:
        raise ValueError(f"{name} must lie in the years 2 to 9997, not at {value!r}.")
    return first, last


def _read_text(text: str, name: str) -> date | float:
    text = text.strip()
    if _EPOCH_TEXT.fullmatch(text):
        return float(text)
    try:
        return date.fromisoformat(text)
    except ValueError:
        pass
    try:
        return datetime.fromisoformat(text.upper())
    except ValueError:
        raise ValueError(
            f"{name} {text[:60]!r} is not a time. Use ISO 8601, such as 2026-01-05 or "
            "2026-01-05T14:30:00Z, or an epoch number."
        ) from None


def _from_epoch(number: float) -> int:
    """Tell the unit by size: 1e11 is the year 5138 in seconds, and 1973 in milliseconds."""
    if not math.isfinite(number):
        return NEVER
    for below, microseconds in ((1e11, 1e6), (1e14, 1e3), (1e17, 1.0)):
        if abs(number) < below:
            return round(number * microseconds)
    return round(number / 1000)


def find_zone(name: object) -> ZoneInfo:
    if isinstance(name, ZoneInfo):
        return name
    if not isinstance(name, str):
        raise TypeError(f"timezone must be an IANA name, not {type(name).__name__}.")
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(
            f"timezone {name!r} is unknown. Use an IANA name, such as 'Europe/Paris' or 'UTC'."
        ) from None


def machine_zone() -> ZoneInfo:
    """The host's zone, or UTC where it has no IANA name."""
    import tzlocal

    try:
        return find_zone(tzlocal.get_localzone_name() or "UTC")
    except (KeyError, ValueError, OSError):
        return ZoneInfo("UTC")

"""From a row or a flat JSON object to a memory's fields: our own, or anyone's."""

import json
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from retrieval.core.memory import MEMORY_TYPES
from retrieval.core.validation import check_fraction, check_name, check_tags
from retrieval.formats.columns import match_columns, plain, unused_fields
from retrieval.formats.parsed import UNREAD, AmbiguousError, Found, Object, Remark, Skipped
from retrieval.formats.times import TimeReader, is_missing
from retrieval.formats.values import first_text

ALIASES = {
    "text": ("memory", "content", "message", "body", "note", "notes"),
    "id": ("uuid",),
    "scope": (),
    "timestamp": ("created_at", "create_time", "datetime", "date", "created", "sent_at", "time"),
    "speaker": ("author", "sender", "role", "from"),
    "session": ("session_id", "conversation_id", "conversation", "thread_id", "run_id"),
    "type": (),
    "importance": (),
    "metadata": (),
    "expires_at": ("expires", "expiration_date"),
    "supersedes": (),
    "derived_from": (),
    "superseded_at": (),
    "access_count": (),
    "last_accessed": (),
}
LABELS = ("tags", "pinned")
"""Fields that many other programs have too, and that memsift 0.1.0 imported as metadata."""
OWN_LABELS = "memsift_format"
"""In an export, the key that marks a row's LABELS as fields and nothing else."""
OWN_RECORD = "memsift_sources"
"""In an export, the key of the record that goes with a memory."""
TIMES = ("timestamp", "expires_at", "superseded_at", "last_accessed")
ALWAYS = "always"
"""In an export, the `superseded_at` of a memory whose successor had no time."""
_NAMES = ("id", "scope", "speaker", "session", "supersedes")
_WORKED_OUT = ("estimated_type", "estimated_importance")
_UUID = re.compile("[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_CLOCK = re.compile(r"[0-9]{1,2}:[0-9]{2}\b")


def raw_fields(row: Object, chosen: Mapping[str, str]) -> tuple[Object, Object]:
    """The values of the fields, and the rest."""
    rest = dict(row)
    fields = {field: rest.pop(name) for field, name in match_columns(row, ALIASES, chosen).items()}
    clock = next((name for name in rest if plain(name) == "time"), "")
    day = fields.get("timestamp")
    if isinstance(day, str) and ":" not in day and _CLOCK.match(str(rest.get(clock))):
        fields["timestamp"] = f"{day} {rest.pop(clock)}"
    return fields, rest


def read_record(
    place: str, row: Object, chosen: Mapping[str, str], times: TimeReader
) -> Found | Skipped:
    """Whatever is not a field goes into the metadata, so that nothing is lost."""
    fields, rest = raw_fields(row, chosen)
    if type(text := fields.get("text")) in (int, float):
        fields["text"] = text = str(text)
    if not isinstance(text, str) or not text.strip():
        detail = "" if "text" in fields else f"it has {', '.join(list(row)[:8])}"[:200]
        return Skipped(place, "no text", detail)
    remarks = unused_fields(fields, rest)
    for field, read in _SPARED.items():
        if (value := fields.get(field)) is not None:
            try:
                fields[field] = read(value) if read else times.read(value, place)
            except AmbiguousError:
                raise
            except (ValueError, TypeError, OverflowError) as error:
                rest[match_columns(row, ALIASES, chosen)[field]], fields[field] = value, None
                remarks.append(Remark(UNREAD, str(error)))
    try:
        for name in ("superseded_at", "last_accessed"):
            if name in fields and (name, fields[name]) != ("superseded_at", ALWAYS):
                fields[name] = times.read(fields[name], place)
        _read_labels(fields, rest)
        _convert(fields, rest)
    except AmbiguousError:
        raise
    except (ValueError, OverflowError) as error:
        return Skipped(place, UNREAD, str(error))
    # A UUID names the same item in any file, but "7" does so only in its own table.
    is_unique = _UUID.search(str(fields.get("id")))
    return Found(place, fields, remarks, "unique" if is_unique else "table")


def name_of(value: object) -> str:
    """A speaker that is given as a name, as several, or as an object with a name."""
    names = [
        one if isinstance(one, str) else first_text(one, "nickname", "name", "username", "role")
        for one in (value if isinstance(value, list) else [value])
    ]
    return ", ".join(filter(None, names))


def _speaker(value: Any) -> Any:
    if type(value) in (int, float) or not value:
        return value
    if not (name := name_of(value)):
        raise ValueError("the speaker has no name")
    return check_name(name, "speaker")


def _importance(value: Any) -> float | None:
    if is_missing(value):
        return None
    number = _number("importance", value) if isinstance(value, str) else value
    return check_fraction(number, "importance")


_SPARED = {"timestamp": None, "expires_at": None, "speaker": _speaker, "importance": _importance}
"""A bad value in these does not cost the row, but goes into the metadata. None reads a time."""


def _read_labels(fields: Object, rest: Object) -> None:
    """Another program's labels stay in the metadata too, where filters and derived ids have them.

    They also become fields if they can be read as such. A column that the user chose must be.
    """
    if OWN_RECORD in rest:
        fields[OWN_RECORD] = rest.pop(OWN_RECORD)
    is_own = rest.pop(OWN_LABELS, None) is not None
    for field, read in (("tags", _tags), ("pinned", _flag)):
        name = next((one for one in rest if plain(one) == field), None)
        if field in fields or (is_own and name):
            fields[field] = read(fields[field] if field in fields else rest.pop(name or field))
        elif name:
            with suppress(ValueError):
                fields[field] = read(rest[name])


def _tags(value: object) -> list[str]:
    if isinstance(value, str):
        parts = (part.strip() for part in re.split("[,;]", value))
        value = _embedded_json(value) if value.startswith("[") else list(filter(None, parts))
    try:
        return check_tags(() if value is None else value)
    except TypeError as error:
        raise ValueError(str(error)) from None


def _flag(value: object) -> bool:
    word = "" if value is None else str(value).strip().lower()
    if word not in ("true", "yes", "1", "false", "no", "0", ""):
        raise ValueError("pinned is neither true nor false")
    return word in ("true", "yes", "1")


def _convert(fields: Object, rest: Object) -> None:
    for name in fields.keys() & _NAMES:
        # pandas turns a column of integers into floats if one is missing.
        is_whole = type(value := fields[name]) in (int, float) and value % 1 == 0
        fields[name] = str(int(value)) if is_whole else value or None
    if not is_missing(kind := fields.pop("type", None)) or kind == "unknown":
        if str(kind).lower() in MEMORY_TYPES:
            fields["type"] = kind.lower()
        else:
            rest["type"] = kind
    if isinstance(count := fields.get("access_count"), str):
        fields["access_count"] = None if is_missing(count) else _number("access_count", count)
    if isinstance(sources := fields.get("derived_from"), str):
        is_list = sources.startswith("[")
        fields["derived_from"] = _embedded_json(sources) if is_list else sources or None
    given = fields.get("metadata")
    given = _embedded_json(given) if isinstance(given, str) else given
    if not isinstance(given, dict):
        given = {} if is_missing(given) else {"metadata": given}
    extra = {name: one for name, one in rest.items() if one is not None and name not in _WORKED_OUT}
    # A column and a metadata key of one name are both kept.
    fields["metadata"] = given | {
        n if given.get(n, v) == v else f"{n} (column)": v for n, v in extra.items()
    }


def _embedded_json(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _number(name: str, text: str) -> float:
    """These fields are under 1 or whole, so a comma can only be a decimal one."""
    text = unicodedata.normalize("NFKC", text)
    try:
        if name == "access_count":
            return int(text)
        number = float(text.replace(",", ".").removesuffix("%"))
    except ValueError:
        raise ValueError(f"{name} {text[:40]!r} is not a number") from None
    return number / 100 if text.endswith("%") else number

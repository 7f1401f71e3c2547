"""memsift's own layout: a folder with memories and questions, as JSON Lines, JSON or CSV."""

import json
import re
from collections.abc import Collection, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from retrieval.eval.datasets.files import convert_all
from retrieval.eval.datasets.model import Dataset, Question

from retrieval.formats.columns import match_columns
from retrieval.formats.input_files import file_on_disk
from retrieval.formats.layouts import find_rows, read_memories
from retrieval.formats.parsed import AmbiguousError, Found, Options
from retrieval.formats.times import TimeReader
from retrieval.query.messages import newest_first

_SUFFIXES = (".jsonl.gz", ".jsonl", ".json", ".csv", ".tsv")
_FIELDS = "evidence id scope category now context stale quotes stale_quotes where timezone".split()
_ALIASES: dict[str, tuple[str, ...]] = {"question": ("query",), **dict.fromkeys(_FIELDS, ())}
_ISO_ADVICE = "Write the dates of a data set as 2025-04-03."


def read_folder(folder: Path, scope: str) -> Dataset:
    memories, questions = (
        next((path for end in _SUFFIXES if (path := folder / f"{stem}{end}").is_file()), None)
        for stem in ("memories", "questions")
    )
    if memories is None or questions is None:
        raise ValueError(f"{folder} needs both memories.jsonl and questions.jsonl (or .csv).")

    def memory(fields: dict[str, Any], _: int) -> dict[str, Any]:
        return fields | {"id": _name(fields["id"], "id"), "scope": fields.get("scope") or scope}

    try:
        items = convert_all(
            (row for _, row in read_memories(file_on_disk(memories), Options())), memory
        )
    except AmbiguousError as error:
        raise _without_options(error) from None
    known = {item["id"] for item in items}
    return Dataset(folder.resolve().name, items, read_questions(questions, scope, known))


def read_questions(path: Path, scope: str, known: Collection[str] = ()) -> list[Question]:
    """Commas, semicolons or bars part the ids in one cell, unless it is a `known` id."""

    def fields_of(row: dict[str, Any]) -> dict[str, Any]:
        return {field: row[name] for field, name in match_columns(row, _ALIASES, {}).items()}

    def question(row: dict[str, Any], number: int) -> Question:
        fields = fields_of(row)
        if not isinstance(fields["question"], str):
            raise TypeError("question must be a string")
        now = times.read(fields.get("now"), "now")
        return Question(
            _name(f"q{number}" if fields.get("id") is None else fields["id"], "id"),
            _name(fields.get("scope") or scope, "scope"),
            fields["question"],
            {_name(one, "evidence"): 1.0 for one in _listed(fields["evidence"], known)},
            "" if fields.get("category") is None else str(fields["category"]),
            now.isoformat() if isinstance(now, date) else now,
            _messages(fields.get("context")),
            [_name(one, "stale") for one in _listed(fields.get("stale"), known)] or (),
            where=_filter(fields.get("where")),
            quotes=_quotes(fields.get("quotes")),
            stale_quotes=_quotes(fields.get("stale_quotes")),
            timezone=fields.get("timezone") or None,
        )

    try:
        file = file_on_disk(path)
        if not (found := find_rows(file, file.head(), _ALIASES, Options())):
            raise ValueError(f"{path} is neither JSON nor a table with question and evidence.")
        _, rows = found
        times = TimeReader(
            None, lambda: (fields_of(r.fields).get("now") for r in rows() if isinstance(r, Found))
        )
        return convert_all(rows(), question)
    except ValueError as error:
        raise _without_options(error) from None


def _without_options(error: ValueError) -> ValueError:
    """The importer's advice names options that an evaluation does not have."""
    message = re.sub("Give --date-order.*", _ISO_ADVICE, str(error))
    return ValueError(re.sub(", or (give its encoding|name the column), as in.*", ".", message))


def _messages(context: Any) -> Any:
    """A spreadsheet's cell holds them as JSON. Any other text in that column is a remark."""
    if isinstance(context, str):
        context = json.loads(context) if re.match(r"\s*\[\s*{", context) else None
    if not (isinstance(context, list) and context and isinstance(context[0], dict)):
        return ()
    list(newest_first(context))
    return context


def _filter(where: Any) -> dict[str, Any] | None:
    """A spreadsheet's cell holds it as JSON. Any other text in that column is a remark."""
    if isinstance(where, str):
        where = json.loads(where) if where.lstrip().startswith("{") else None
    if not isinstance(where, dict | None):
        raise TypeError("where must be an object")
    return where or None


def _quotes(quotes: Any) -> Sequence[str]:
    """A spreadsheet's cell holds one quote, or a JSON list. A quote may well have commas."""
    if isinstance(quotes, str) and quotes.startswith('["'):
        quotes = json.loads(quotes)
    return [str(one) for one in (quotes if isinstance(quotes, list) else [quotes]) if one] or ()


def _listed(evidence: Any, known: Collection[str]) -> list[Any]:
    if isinstance(evidence, str) and evidence not in known:
        if evidence.startswith("["):
            return list(json.loads(evidence))
        return [name.strip() for name in re.split("[,;|\n]", evidence) if name.strip()]
    return evidence if isinstance(evidence, list) else [] if evidence is None else [evidence]


def _name(value: object, field: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise TypeError(f"{field} must be a string or a whole number, not {value!r}")
    return str(value)

"""Markdown notes and plain text."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import partial
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any

import yaml

from retrieval.formats.items import Found, Options, Skipped
from retrieval.formats.records import TIMES, raw_fields, read_record
from retrieval.formats.sources import Source, read_line
from retrieval.formats.times import TimeReader
from retrieval.validation import MAX_TEXT_CHARACTERS

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n((?:.*\n){0,1000}?)(?:---|\.\.\.)[ \t]*(?:\n|\Z)")
_DATE_IN_NAME = re.compile(r"(?<![0-9])((?:19|20)[0-9]{2})([-_./ ]?)([01][0-9])\2([0-3][0-9])")


class _Loader(yaml.SafeLoader):
    def compose_node(self, parent: Any, index: Any) -> Any:
        # A few aliases can stand for billions of values.
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("aliases are not read")
        return super().compose_node(parent, index)


# Dates stay text, for TimeReader and for JSON. So does "no", and "10:30" is not 630.
_Loader.yaml_implicit_resolvers = {
    None: [
        (f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{pattern})$"))
        for tag, pattern in {
            "null": "~|null|",
            "bool": "true|false",
            "int": "-?(?:0|[1-9][0-9]*)",
            "float": r"-?[0-9]+\.[0-9]+",
        }.items()
    ]
}


def looks_like_markdown(head: str) -> bool:
    return bool(_FRONT_MATTER.match(head) or re.match(r"\s*#{1,3} \S", head))


def read_note(source: Source, options: Options) -> Found | Skipped:
    """One memory. Its id is its path, so an edited note replaces its old self."""
    with source.text(options.encoding) as stream:
        text = stream.read(MAX_TEXT_CHARACTERS + 1)
    if len(text) > MAX_TEXT_CHARACTERS:
        return Skipped(source.name, f"a note of more than {MAX_TEXT_CHARACTERS:,} characters")
    declared, text = _split_front_matter(text)
    # macOS spells the accents of a file's name differently.
    name = unicodedata.normalize("NFC", source.name)
    fields, rest = raw_fields(declared, {"text": "\0"} | dict(options.columns))
    fields = {"id": name, "timestamp": _date_in(name)} | {
        k: v for k, v in fields.items() if v is not None
    }
    kept = {f"{key} (front matter)" if key == "text" else key: one for key, one in rest.items()}
    row = {"source": name} | kept | fields | {"text": text.strip()}
    times = TimeReader(options.date_order, lambda: map(fields.get, TIMES))
    return read_record(Found(source.name, row), {}, times)


def read_plain(source: Source, encoding: str | None) -> Iterator[Found]:
    """A memory for each paragraph, or for each line if no blank line parts any."""
    with source.text(encoding) as text:
        blocks = groupby(iter(partial(read_line, text, source.name), ""), str.isspace)
        filled = (None for is_blank, _ in blocks if not is_blank)
        by_paragraph = sum(1 for _ in zip(range(2), filled, strict=False)) > 1
    with source.text(encoding) as text:
        numbered = enumerate(iter(partial(read_line, text, source.name), ""), 1)
        for _, group in groupby(numbered, lambda one: one[1].isspace() if by_paragraph else one[0]):
            numbers, lines = zip(*group, strict=True)
            if joined := "\n".join(map(str.rstrip, lines)).strip():
                yield Found(f"{source.name}, line {numbers[0]}", {"text": joined})


def _split_front_matter(text: str) -> tuple[dict[str, Any], str]:
    """What only looks like front matter stays in the text."""
    if match := _FRONT_MATTER.match(text):
        with suppress(yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError):
            if isinstance(declared := yaml.load(match[1] or "{}", _Loader), dict):
                return {str(key): value for key, value in declared.items()}, text[match.end() :]
    return {}, text


def _date_in(name: str) -> date | None:
    """A daily note: 2026-01-05.md, or 2026/01/05.md."""
    for text in (PurePosixPath(name).name, "/".join(name.split("/")[-3:])):
        if match := _DATE_IN_NAME.search(text):
            with suppress(ValueError):
                return date(int(match[1]), int(match[3]), int(match[4]))
    return None

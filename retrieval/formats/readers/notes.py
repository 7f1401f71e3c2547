"""Notes: Markdown files, and the text files of a folder."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import PurePosixPath
from typing import Any

import yaml

from retrieval.core import validation
from retrieval.formats.columns import plain
from retrieval.formats.input_files import NOTE_SUFFIXES, unpacked_name
from retrieval.formats.parsed import EMPTY_NOTE, UNREAD, Found, Items, Object, Skipped
from retrieval.formats.reader import Reader, paragraphs
from retrieval.formats.records import TIMES, raw_fields, read_record
from retrieval.formats.times import TimeReader

_LINK = re.compile(r"\[\[(?:[^][|]*\|)?([^][|]*)\]\]")
# A name such as "2026-01-05" or "n-0042" says nothing about the note.
_WORD = re.compile(r"[^\W\d_]{2,}|[^\x00-\x7f]")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n((?:.*\n){0,1000}?)(?:---|\.\.\.)[ \t]*(?:\n|\Z)")
_DATE_IN_NAME = re.compile(r"(?<![0-9])((?:19|20)[0-9]{2})([-_./ ]?)([01][0-9])\2([0-3][0-9])")
_SHOWN_ELSEWHERE = ("title", "aliases", "alias", "tags", "tag", "authors", "pinned")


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


class Markdown(Reader):
    """A note is one memory. Its id is its path, so an edited note replaces its old self."""

    name = "Markdown"

    def recognises(self, item: Object) -> bool:
        return self.file.source.suffix in NOTE_SUFFIXES or looks_like_markdown(self.file.head)

    def read(self, place: str, item: Object) -> Items:
        options, limit = self.file.options, validation.MAX_TEXT_CHARACTERS
        with self.file.source.text(options.encoding) as stream:
            text = stream.read(limit + 1)
        if len(text) > limit:
            yield Skipped(place, f"a note of more than {limit:,} characters")
            return
        declared, body = _split_front_matter(text)
        # macOS spells the accents of a file's name differently.
        name = unicodedata.normalize("NFC", place)
        fields, rest = raw_fields(declared, {"text": "\0"} | dict(options.columns))
        authors = _listed(fields.get("speaker")) or _property(rest, "authors")
        fields["speaker"] = ", ".join(authors) or fields.get("speaker")
        given = {key: one for key, one in fields.items() if one is not None}
        fields = {"id": name, "timestamp": _date_in(name)} | given
        kept = {f"{key} (front matter)" if key == "text" else key: one for key, one in rest.items()}
        body = paragraphs(body.strip(), _spelt_out(rest, _SHOWN_ELSEWHERE if body.strip() else ()))
        text = paragraphs(_heading(name, rest, body), body) if body or declared else ""
        times = TimeReader(options.date_order, lambda: map(fields.get, TIMES))
        found = read_record(place, {"source": name} | kept | fields | {"text": text}, {}, times)
        if isinstance(found, Found):
            tags = ",".join(_property(rest, plain(options.columns.get("tags", "tags")), "tag"))
            parts = (one.strip().lstrip("#") for one in re.split("[,;]| (?=#)", tags))
            # Tags past the limits must not cost the note. They are in its metadata in any case.
            fitting = [one for one in parts if 0 < len(one) <= validation.MAX_NAME_CHARACTERS]
            found.fields["tags"] = fitting[: validation.MAX_TAGS]
            # Its other properties describe its subject, so they are no unused speakers or times.
            remarks = [one for one in found.remarks if one.reason == UNREAD]
            found = found._replace(remarks=remarks, identity="note")
        yield found if text else Skipped(place, EMPTY_NOTE)


class TextNote(Markdown):
    name = "text"

    def recognises(self, item: Object) -> bool:
        return self.file.source.is_member


def _heading(path: str, properties: Object, body: str) -> str:
    """A note's subject is often only in its title, file name or aliases, so they go on top."""
    stem = PurePosixPath(unpacked_name(path)).stem
    names = [*_property(properties, "title"), *[stem] * bool(_WORD.search(stem))]
    lines, known = [], _words(body)
    for name in names + _property(properties, "aliases", "alias"):
        if not _words(name) <= known:
            lines.append(name)
            known |= _words(name)
    return "\n".join(lines)


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.casefold()))


def _spelt_out(properties: Object, left_out: Sequence[str]) -> str:
    """Metadata is not searched and reaches no prompt, so properties are a part of the text too."""
    values = {name: _listed(one) for name, one in properties.items() if plain(name) not in left_out}
    return "\n".join(f"{name}: {', '.join(listed)}" for name, listed in values.items() if listed)


def _property(properties: Object, *names: str) -> list[str]:
    return [one for key in properties if plain(key) in names for one in _listed(properties[key])]


def _listed(value: object, depth: int = 0) -> list[str]:
    """One value or a list, without the brackets of links. YAML reads a bare link as two lists."""
    if isinstance(value, list) and depth < validation.MAX_NESTING:
        return [one for inner in value for one in _listed(inner, depth + 1)]
    if isinstance(value, dict) and depth < validation.MAX_NESTING:
        return [f"{key} {one}" for key, inner in value.items() for one in _listed(inner, depth + 1)]
    text = _LINK.sub(r"\1", str(value)).strip() if isinstance(value, str | int | float) else ""
    return [text] if text else []


def _split_front_matter(text: str) -> tuple[Object, str]:
    """What only looks like front matter stays in the text."""
    if (match := _FRONT_MATTER.match(text)) and len(match[1]) <= validation.MAX_METADATA_CHARACTERS:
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

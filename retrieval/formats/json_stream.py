"""The objects of a JSON or JSON Lines file, one at a time, however large the file is."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, TextIO

from retrieval.formats.items import Found, Skipped, UnreadableError
from retrieval.formats.sources import MAX_ITEM_CHARACTERS, Source, read_line

_CHUNK = 1 << 16
_LISTS = ("results", "memories", "conversations", "data", "items", "questions")
_WRAPPED = re.compile(rf'\s*\{{\s*"(?:{"|".join(_LISTS)})"\s*:\s*(?=\[\s*[{{\]])')
_SPACE = re.compile(r"[\s\ufeff]*")
_REMARKS = ("#", "//", "```")
_LONGEST_TOKEN = 16
# Not strict: people paste tabs and newlines into strings.
# pandas writes a missing value as NaN.
_DECODER = json.JSONDecoder(
    strict=False, parse_constant=lambda name: None if name == "NaN" else float(name)
)


def read_json(source: Source, encoding: str | None) -> Iterator[Found | Skipped]:
    """A list, an object that holds a list such as "results", or one object after another."""
    with source.text(encoding) as text:
        head = text.read(_CHUNK).lstrip()
    # Where every line stands alone, a bad one costs only itself.
    lines = [line for line in head.split("\n") if line.strip() and not line.startswith(_REMARKS)]
    is_lines = len(lines) > 1 and all(line.startswith("{") for line in lines[:2])
    is_lines |= head.startswith(_REMARKS) and bool(lines) and lines[0].rstrip().endswith("}")
    with source.text(encoding) as text:
        values = _lines(text, source.name) if is_lines else _Stream(text, source.name).values()
        for place, value in values:
            if isinstance(value, Skipped):
                yield value
            elif listed := _inner_list(value):
                yield from (_found(f"{place}, item {n}", one) for n, one in enumerate(listed, 1))
            else:
                yield _found(place, value)


def _inner_list(value: Any) -> list[Any]:
    if not isinstance(value, dict) or {"text", "content", "memory", "question"} & {
        key.lower() for key in value
    }:
        return []
    return next((value[key] for key in _LISTS if isinstance(value.get(key), list)), [])


def _found(place: str, value: Any) -> Found | Skipped:
    if isinstance(value, str):
        return Found(place, {"text": value})
    return Found(place, value) if isinstance(value, dict) else Skipped(place, "not a JSON object")


def _lines(text: TextIO, name: str) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(iter(partial(read_line, text, name), ""), 1):
        # Files that were joined end to end have a byte order mark in the middle.
        if line := line.strip().lstrip("\ufeff"):
            place = f"{name}, line {number}"
            try:
                yield place, _DECODER.decode(line.removesuffix(","))
            except (ValueError, RecursionError) as error:
                yield place, Skipped(place, "not valid JSON", _cause(error))


def _cause(error: Exception) -> str:
    return (
        "nested too deeply"
        if isinstance(error, RecursionError)
        else getattr(error, "msg", str(error))
    )


class _Stream:
    def __init__(self, text: TextIO, name: str) -> None:
        self._text = text
        self._name = name
        self._buffer = text.read(_CHUNK)
        self._at = 0
        self._lines_before = 0

    def values(self) -> Iterator[tuple[str, Any]]:
        if wrapped := _WRAPPED.match(self._buffer):
            self._at = wrapped.end()
            yield from self._items()
            # What else the wrapper holds, such as mem0's "relations", is no memory.
            while (mark := self._peek()) in (",", ":"):
                self._at += 1
                self._value()
            if mark != "}":
                raise self._fault("it ends too soon", self._at)
            self._at += 1
        number = 0
        while mark := self._peek():
            if mark == "[":
                yield from self._items()
            else:
                number += 1
                yield f"{self._name}, object {number}", self._value()

    def _items(self) -> Iterator[tuple[str, Any]]:
        self._at += 1
        number = 0
        while self._peek() != "]":
            number += 1
            yield f"{self._name}, item {number}", self._value()
            if (mark := self._peek()) not in (",", "]"):
                raise self._fault("a comma is missing" if mark else "it ends too soon", self._at)
            self._at += mark == ","
        self._at += 1

    def _peek(self) -> str:
        """The next character that is no space, or nothing at the end."""
        while True:
            space = _SPACE.match(self._buffer, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                is_cut = (
                    error.pos > len(self._buffer) - _LONGEST_TOKEN or "Unterminated" in error.msg
                )
                if not (is_cut and self._read_more()):
                    raise self._fault(error.msg, error.pos) from None
            except (ValueError, RecursionError) as error:
                raise self._fault(_cause(error), self._at) from None
            else:
                # A number may go on in the next chunk.
                if end < len(self._buffer) - _LONGEST_TOKEN or not self._read_more():
                    self._at = end
                    return value

    def _read_more(self) -> bool:
        """Doubles what is held, so that a long value is parsed only a few times."""
        held = len(self._buffer) - self._at
        if held > MAX_ITEM_CHARACTERS:
            raise self._fault(
                f"one value has more than {MAX_ITEM_CHARACTERS:,} characters", self._at
            )
        if more := self._text.read(max(min(held, MAX_ITEM_CHARACTERS + 1 - held), 4 * _CHUNK)):
            self._lines_before += self._buffer.count("\n", 0, self._at)
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _fault(self, cause: str, at: int) -> UnreadableError:
        line = 1 + self._lines_before + self._buffer.count("\n", 0, at)
        return UnreadableError(f"{self._name}, line {line}, is not valid JSON: {cause}.")

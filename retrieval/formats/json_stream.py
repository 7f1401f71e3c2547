"""The objects of a JSON or JSON Lines file, one at a time, however large the file is."""

import json
import re
from collections.abc import Callable, Generator, Iterator
from itertools import islice
from typing import Any, TextIO

from retrieval.formats.input_files import HEAD_CHARACTERS, InputFile, read_lines, too_long
from retrieval.formats.parsed import ONE_PAGE, Found, Items, Object, Skipped, UnreadableError
from retrieval.formats.values import LISTS, has_text, is_one_page, wrapped_list

CHAT_SECTIONS = ("chats", "left_chats")
"""A Telegram account has its chats in the "list" of each of these."""

NOT_JSON = "not valid JSON"
MAX_CHARACTERS, MAX_VALUES = 64_000_000, 5_000_000
"""For one item, such as a conversation. Short values take up to 45 times their size in memory, so
they are counted too, keys included."""

_CHUNK = HEAD_CHARACTERS
_PART_CHARACTERS = 1 << 20
_LONGEST_STEP = 1 << 22
"""What is read beyond a long string is parsed before it is counted, so it must be little."""
_SPACE = re.compile(r"[\s\ufeff]*")
_VALUE = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[{]|[^\s"\[\]{},:]++')
_START = re.compile(r'[\s\ufeff]*(?=\{\s*["}]|\[\s*[{"\]])')
_RECORD = re.compile(r'\[?\s*\{\s*"[^"\n]*"\s*:')
_REMARKS = ("#", "//", "```")
_LONGEST_TOKEN = 16
# Not strict: people paste tabs and newlines into strings.
# pandas writes a missing value as NaN.
_DECODER = json.JSONDecoder(
    strict=False, parse_constant=lambda name: None if name == "NaN" else float(name)
)


def read_json(
    file: InputFile, encoding: str | None, is_divisible: Callable[[Object], bool] = lambda _: False
) -> Items:
    """A list, an object that holds a list such as "results", or one object after another.

    A long chat that `is_divisible` comes as several objects, each with some of its "messages".
    """
    head = file.head(encoding).lstrip()
    # Where every line stands alone, a bad one costs only itself.
    lines = [line for line in head.split("\n") if line.strip() and not line.startswith(_REMARKS)]
    is_lines = len(lines) > 1 and all(line.startswith("{") for line in lines[:2])
    is_lines |= head.startswith(_REMARKS) and bool(lines) and lines[0].rstrip().endswith("}")
    is_lines |= file.suffix == ".jsonl" and head.startswith("{") and len(lines[0]) >= _CHUNK
    with file.text(encoding) as text:
        name = file.name
        values = _lines(text, name) if is_lines else _Stream(text, name, is_divisible).values()
        for place, value in values:
            if isinstance(value, Skipped):
                yield value
            elif (listed := wrapped_list(value)) is not None:
                yield from (_found(f"{place}, item {n}", one) for n, one in enumerate(listed, 1))
                yield from [Skipped(place, ONE_PAGE)] * is_one_page(value)
            else:
                yield _found(place, value)


def looks_like_json(head: str) -> bool:
    """Damaged or cut JSON does, but not prose that starts like it, such as "[ ] buy milk"."""
    lines, at = head.strip().split("\n"), 0
    if _START.match(head) and sum(line.startswith("{") for line in lines) > max(len(lines) / 2, 1):
        return True
    while start := _START.match(head, at):
        try:
            at = _DECODER.raw_decode(head, start.end())[1]
        except (ValueError, RecursionError) as error:
            return _is_cut(error) or bool(_RECORD.match(head, start.end()))
    return at > 0 and head[at:].strip() in ("", "{", "[")


def _is_cut(error: Exception) -> bool:
    """Whether more text might have mended it."""
    return isinstance(error, json.JSONDecodeError) and (
        error.pos > len(error.doc) - _LONGEST_TOKEN or "Unterminated" in error.msg
    )


def _count_values(text: str, start: int, end: int) -> int:
    """It stops just past the limit."""
    return sum(1 for _ in islice(_VALUE.finditer(text, start, end), MAX_VALUES + 1))


def _too_many(place: str) -> UnreadableError:
    return UnreadableError(f"{place} has a JSON item of more than {MAX_VALUES:,} keys and values.")


def _found(place: str, value: Any) -> Found | Skipped:
    if isinstance(value, str):
        return Found(place, {"text": value})
    return Found(place, value) if isinstance(value, dict) else Skipped(place, "not a JSON object")


def _lines(text: TextIO, name: str) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(read_lines(text, name, MAX_CHARACTERS), 1):
        # Files that were joined end to end have a byte order mark in the middle.
        if line := line.strip().lstrip("\ufeff"):
            place = f"{name}, line {number}"
            if len(line) > MAX_VALUES and _count_values(line, 0, len(line)) > MAX_VALUES:
                raise _too_many(f"{place},")
            try:
                yield place, _DECODER.decode(line.removesuffix(","))
            except (ValueError, RecursionError) as error:
                yield place, Skipped(place, NOT_JSON, _cause(error))


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "nested too deeply"
    return getattr(error, "msg", str(error))


class _Stream:
    def __init__(self, text: TextIO, name: str, is_divisible: Callable[[Object], bool]) -> None:
        self._text, self._name, self._is_divisible = text, name, is_divisible
        self._buffer = text.read(_CHUNK)
        self._at = 0
        self._lines_before = 0
        self._held_from = 0  # Negative once the item's start has left the buffer.
        self._held_values = 0

    def values(self) -> Iterator[tuple[str, Any]]:
        number = 0
        while mark := self._peek():
            if mark == "[":
                for item in self._entries("]"):
                    self._begin_item()
                    yield f"{self._name}, item {item}", self._value()
            else:
                number += 1
                yield from self._in_parts(f"{self._name}, object {number}", is_top=True)

    def _in_parts(self, place: str, *, is_top: bool) -> Iterator[tuple[str, Any]]:
        """The next value. An object is read key by key, so that its long lists need not be held."""
        self._begin_item()
        if self._peek() != "{":
            yield place, self._value()
            return
        fields: Object = {}
        was_wrapper = False
        for key in self._keys():
            if self._peek() == "[" and key in (*LISTS, "messages"):
                was_wrapper |= yield from self._list(place, fields, key)
            elif self._peek() == "{" and key in CHAT_SECTIONS and is_top and "about" in fields:
                for inner in self._keys():
                    if inner == "list" and self._peek() == "[":
                        for number in self._entries("]"):
                            chat = f"{self._name}, {key} {number}"
                            yield from self._in_parts(chat, is_top=False)
                    else:
                        self._value()
            else:
                fields[key] = self._value()
        # What else a wrapper holds, such as mem0's "relations", is no memory.
        if not was_wrapper or has_text(fields):
            yield place, fields
        elif is_one_page(fields):
            yield place, Skipped(place, ONE_PAGE)

    def _list(self, place: str, fields: Object, key: str) -> Generator[tuple[str, Any], None, bool]:
        """Reads a list into `fields`, but hands on what it can of a long one.

        Returns whether `fields` proved to be only the list's wrapper.
        """
        held: list[Any] = []
        fields[key], kind, given = held, "", 0

        def hand_on() -> Iterator[tuple[str, Any]]:
            nonlocal kind, given
            if not kind and wrapped_list(fields) is held:
                kind = "wrapper"
            elif not kind:
                kind = "chat" if key == "messages" and self._is_divisible(fields) else "whole"
            if kind == "wrapper":
                yield from ((f"{self._name}, item {given + n}", v) for n, v in enumerate(held, 1))
            elif kind == "chat" and held:
                yield place, fields | {key: held.copy()}
            if kind != "whole":
                given += len(held)
                self._begin_item()
                held.clear()

        try:
            for _ in self._entries("]"):
                if held and self._held() > _PART_CHARACTERS:
                    yield from hand_on()
                held.append(self._value())
        except UnreadableError:
            # What came before the damage is still of use.
            yield from hand_on()
            raise
        if kind == "wrapper":
            yield from hand_on()
        return kind == "wrapper"

    def _keys(self) -> Iterator[str]:
        """The keys of an object. The caller reads each one's value."""
        for _ in self._entries("}"):
            if not isinstance(key := self._value(), str) or self._peek() != ":":
                raise self._fault("a key or its colon is missing", self._at)
            self._at += 1
            yield key

    def _entries(self, end: str) -> Iterator[int]:
        """Counts through a list or an object. The caller reads each entry."""
        self._at += 1
        self._held_values += 1
        number = 0
        while self._peek() != end:
            number += 1
            yield number
            if (mark := self._peek()) not in (",", end):
                raise self._fault("a comma is missing" if mark else "it ends too soon", self._at)
            self._at += mark == ","
        self._at += 1

    def _begin_item(self) -> None:
        self._held_from, self._held_values = self._at, 0

    def _held(self) -> int:
        """How many characters of the current item have been read."""
        return self._at - self._held_from

    def _check_size(self, pending: int = 0) -> None:
        if self._held() + pending > MAX_CHARACTERS:
            raise too_long(self._place(self._at), "a JSON item", MAX_CHARACTERS)
        if self._held_values > MAX_VALUES:
            raise _too_many(self._place(self._at))

    def _peek(self) -> str:
        """The next character that is no space, or nothing at the end."""
        while True:
            space = _SPACE.match(self._buffer, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def _value(self) -> Any:
        try:
            return self._parse()
        except RecursionError as error:
            raise self._fault(_cause(error), self._at) from None

    def _parse(self) -> Any:
        """A long list or object is built entry by entry, so that it can be refused in time."""
        mark = self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
            except ValueError as error:
                is_long = len(self._buffer) - self._at > _CHUNK and mark in "[{"
                if _is_cut(error) and is_long:
                    break
                if not (_is_cut(error) and self._read_more()):
                    raise self._fault(_cause(error), getattr(error, "pos", self._at)) from None
            else:
                # A number may go on in the next chunk.
                if end < len(self._buffer) - _LONGEST_TOKEN or not self._read_more():
                    self._held_values += _count_values(self._buffer, self._at, end)
                    self._at = end
                    self._check_size()
                    return value
        if mark == "[":
            return [self._parse() for _ in self._entries("]")]
        return {key: self._parse() for key in self._keys()}

    def _read_more(self) -> bool:
        """A long string is read in growing steps, so that it is parsed only a few times."""
        held = len(self._buffer) - self._at
        if held > _CHUNK:
            self._check_size(held - _LONGEST_TOKEN)
        if more := self._text.read(max(min(held, _LONGEST_STEP), 4 * _CHUNK)):
            self._held_from -= self._at
            self._lines_before += self._buffer.count("\n", 0, self._at)
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _place(self, at: int) -> str:
        line = 1 + self._lines_before + self._buffer.count("\n", 0, at)
        return f"{self._name}, line {line},"

    def _fault(self, cause: str, at: int) -> UnreadableError:
        return UnreadableError(f"{self._place(at)} is not valid JSON: {cause}.")

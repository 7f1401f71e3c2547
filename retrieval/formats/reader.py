"""What the readers in `readers/` are built from. `layouts.py` lists them."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from xxhash import xxh3_64_hexdigest

from retrieval.formats.input_files import InputFile
from retrieval.formats.parsed import Items, Object, Options
from retrieval.formats.times import TimeReader

Memo = dict[InputFile, dict[str, str]]
"""The names that have been read from other files. It lasts for the whole import."""


class File(NamedTuple):
    source: InputFile
    options: Options
    head: str
    """Its first 65,536 characters."""
    rows: Callable[[], Items]
    """Its objects or rows from the start, for a reader that must look ahead."""
    times: TimeReader
    memo: Memo


class Reader(ABC):
    """Reads one layout. One is made for each file, so it can remember the items before.

    An item is an object of a JSON file or a row of a table. Any other text is a single empty
    item, and its reader takes the text from `file`.
    """

    name: ClassVar[str]
    """What the summary calls the layout."""
    reads_parts: ClassVar[bool] = False
    """A long chat may be given to it as several items, each with some of the "messages"."""

    def __init__(self, file: File) -> None:
        self.file = file

    def recognises(self, item: Object) -> bool:
        return True

    @abstractmethod
    def read(self, place: str, item: Object) -> Items: ...

    @staticmethod
    def is_companion(source: InputFile) -> bool:
        """Whether a file comes with this layout's exports, and holds no memories itself."""
        return False


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def fingerprint(value: object) -> str:
    """Ids are made from it, so it must not change between releases."""
    return xxh3_64_hexdigest(json.dumps(value, sort_keys=True).encode())

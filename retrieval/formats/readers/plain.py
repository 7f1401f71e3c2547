"""What is of no known layout: JSON records, the rows of a table, and plain text."""

import io
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import TextIO

from retrieval.formats.items import Found, Items, Object
from retrieval.formats.reader import Reader
from retrieval.formats.records import read_record
from retrieval.formats.sources import MAX_LINE_CHARACTERS, read_line, too_long


class JsonRecords(Reader):
    name = "JSON"

    def recognises(self, item: Object) -> bool:
        return True

    def read(self, place: str, item: Object) -> Items:
        yield read_record(place, item, self.file.options.columns, self.file.times)


class TableRows(JsonRecords):
    name = "CSV"


class Paragraphs(Reader):
    """A memory for each paragraph, or for each line if no blank line parts any."""

    name = "text"

    def recognises(self, item: Object) -> bool:
        return True

    def read(self, place: str, item: Object) -> Items:
        source, encoding = self.file.source, self.file.options.encoding
        with source.text(encoding) as text:
            blocks = groupby(iter(partial(read_line, text, place), ""), str.isspace)
            filled = (None for is_blank, _ in blocks if not is_blank)
            by_paragraph = sum(1 for _ in zip(range(2), filled, strict=False)) > 1
        with source.text(encoding) as text:
            for start, paragraph in _paragraphs(text, place, by_paragraph):
                if paragraph := paragraph.strip():
                    yield Found(f"{place}, line {start}", {"text": paragraph})


def _paragraphs(text: TextIO, name: str, by_paragraph: bool) -> Iterator[tuple[int, str]]:
    """With the line on which each begins."""
    # A list of short lines would take many times their size.
    start, held = 1, io.StringIO()
    for number, line in enumerate(iter(partial(read_line, text, name), ""), 1):
        held.write(line.rstrip() + "\n")
        if line.isspace() or not by_paragraph:
            yield start, held.getvalue()
            start, held = number + 1, io.StringIO()
        elif held.tell() > MAX_LINE_CHARACTERS:
            raise too_long(f"{name}, line {start},", "a paragraph")
    yield start, held.getvalue()

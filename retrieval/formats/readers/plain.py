"""What is of no known layout: JSON records, the rows of a table, and plain text."""

import io
from collections.abc import Iterator
from itertools import groupby, islice

from retrieval.formats.input_files import MAX_LINE_CHARACTERS, too_long
from retrieval.formats.parsed import Found, Items, Object
from retrieval.formats.reader import Reader
from retrieval.formats.records import read_record


class JsonRecords(Reader):
    name = "JSON"

    def read(self, place: str, item: Object) -> Items:
        yield read_record(place, item, self.file.options.columns, self.file.times)


class TableRows(JsonRecords):
    name = "CSV"


class Paragraphs(Reader):
    """A memory for each paragraph, or for each line if no blank line parts any."""

    name = "text"

    def read(self, place: str, item: Object) -> Items:
        source, encoding = self.file.source, self.file.options.encoding
        blocks = groupby(source.lines(encoding), str.isspace)
        filled = (None for is_blank, _ in blocks if not is_blank)
        by_paragraph = len([*islice(filled, 2)]) > 1
        for start, paragraph in _paragraphs(source.lines(encoding), place, by_paragraph):
            if paragraph := paragraph.strip():
                yield Found(f"{place}, line {start}", {"text": paragraph})


def _paragraphs(lines: Iterator[str], name: str, by_paragraph: bool) -> Iterator[tuple[int, str]]:
    """With the line on which each begins."""
    # A list of short lines would take many times their size.
    start, held = 1, io.StringIO()
    for number, line in enumerate(lines, 1):
        held.write(line.rstrip() + "\n")
        if line.isspace() or not by_paragraph:
            yield start, held.getvalue()
            start, held = number + 1, io.StringIO()
        elif held.tell() > MAX_LINE_CHARACTERS:
            raise too_long(f"{name}, line {start},", "a paragraph")
    yield start, held.getvalue()

"""What is of no known layout: JSON records, the rows of a table, and plain text."""

from functools import partial
from itertools import groupby

from retrieval.formats.items import Found, Items, Object
from retrieval.formats.reader import Reader
from retrieval.formats.records import read_record
from retrieval.formats.sources import read_line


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
            numbered = enumerate(iter(partial(read_line, text, place), ""), 1)
            for _, group in groupby(numbered, lambda n: n[1].isspace() if by_paragraph else n[0]):
                numbers, lines = zip(*group, strict=True)
                if joined := "\n".join(map(str.rstrip, lines)).strip():
                    yield Found(f"{place}, line {numbers[0]}", {"text": joined})

"""CSV and TSV as spreadsheets save them: any delimiter, title rows, blank rows."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, TextIO

from retrieval.formats.columns import Aliases, match_columns
from retrieval.formats.input_files import MAX_LINE_CHARACTERS, InputFile, too_long
from retrieval.formats.parsed import AmbiguousError, Found, Items, Options, Skipped, UnreadableError

_DELIMITERS = ",;\t|"
# With one column, a comma is part of the text.
_NO_DELIMITER = "\x1f"
_HEADER_WITHIN = 30
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[-=+@＝＋－＠])")


class Header(NamedTuple):
    delimiter: str
    row: int
    names: list[str]
    known: int
    """How many of the names are those of fields."""


def as_text_cell(text: str) -> str:
    """So that a spreadsheet does not run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def find_header(head: str, aliases: Aliases, options: Options) -> Header | None:
    """The early row that names the required field, and the most others."""
    required, found = next(iter(aliases)), []
    for delimiter in _DELIMITERS:
        early = islice(_rows(io.StringIO(head), delimiter), _HEADER_WITHIN)
        rows = [row if isinstance(row, list) else [] for _, row in early]
        for at, row in enumerate(rows):
            if required in (matched := match_columns(row, aliases, options.columns)):
                widths = [len(one) for one in rows[at + 1 : at + 4] if one]
                # A title such as "Notes" reads as a header too, but the rows below do not fit it.
                fits = len(row) > 1 and all(width == len(row) for width in widths)
                named = sum(bool(cell.strip()) for cell in row)
                header = Header(delimiter if len(row) > 1 else _NO_DELIMITER, at, row, len(matched))
                found.append(((len(matched), fits and named > 1, -at, len(row)), header))
    return max(found, key=lambda one: one[0])[1] if found else None


def no_header(source: InputFile, required: str) -> ValueError:
    """It quotes nothing, since the first line may be private text and errors end up in logs."""
    # Exports come with tables of invoices and the like, which must not stop the rest.
    return (UnreadableError if source.is_member else AmbiguousError)(
        f"{source.name} has no column named {required!r}. Give it a header row with that name, "
        f"or name the column, as in --column {required}=Body."
    )


def read_table(source: InputFile, header: Header, encoding: str | None, is_ours: bool) -> Items:
    """Each row's cells, by the name of their column. If it `is_ours`, `as_text_cell` is undone."""
    names: list[str] = []
    for at, cell in enumerate(header.names, 1):
        name = cell.strip() or f"column {at}"
        names.append(f"{name} (column {at})" if name in names else name)
    again = [one.strip() for one in header.names]
    with source.text(encoding) as text:
        for at, (line, row) in enumerate(_rows(text, header.delimiter, source.name)):
            place = f"{source.name}, line {line}"
            if isinstance(row, csv.Error):
                yield Skipped(place, "a row whose quotes do not pair up", str(row))
            elif at == header.row or not "".join(row).strip():
                continue
            elif at < header.row:
                yield Skipped(place, "a row above the header")
            elif len(row) == len(again) and [one.strip().lstrip("\ufeff") for one in row] == again:
                yield Skipped(place, "the header again")
            elif "".join(row[len(names) :]).strip():
                yield Skipped(place, "a row with more cells than the header")
            else:
                # Empty cells stay, or another column would stand in for one that is empty here.
                cells: dict[str, str | None] = dict.fromkeys(again)
                for name, cell in zip(names, map(str.strip, row), strict=False):
                    if cell:
                        is_marked = is_ours and cell.startswith("'") and _FORMULA.match(cell)
                        cells[name] = cell[1:] if is_marked else cell
                yield Found(place, cells)


def _rows(
    text: TextIO, delimiter: str, name: str = ""
) -> Iterator[tuple[int, list[str] | csv.Error]]:
    """With the line on which each begins."""
    room = 0

    def next_line() -> str:
        nonlocal room
        # Quoted cells may have line ends, so it is the row that is limited.
        room -= len(read := text.readline(room + 1))
        if room < 0:
            raise too_long(f"{name}, line {line},", "a row (or an unclosed quote)")
        return read

    reader = csv.reader(
        iter(next_line, ""), delimiter=delimiter, strict=True, skipinitialspace=True
    )
    while True:
        line, room = reader.line_num + 1, MAX_LINE_CHARACTERS
        # The limit is global, so it is raised only for the moment.
        usual = csv.field_size_limit(MAX_LINE_CHARACTERS)
        row: list[str] | csv.Error | None
        try:
            row = next(reader, None)
        except csv.Error as error:
            row = csv.Error(f"{error} (up to line {reader.line_num})")
        finally:
            csv.field_size_limit(usual)
        if row is None:
            return
        yield line, row

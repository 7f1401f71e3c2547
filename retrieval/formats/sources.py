"""Files, alone or in a folder, zip or gzip, as streams of text."""

import gzip
import io
import json
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple, TextIO

from retrieval.formats.items import AmbiguousError, Skipped, UnreadableError

MAX_UNPACKED_BYTES = 20 * 10**9
MAX_ITEM_CHARACTERS = 200_000_000
"""For one line, or one JSON value such as a conversation."""

NOTE_SUFFIXES = (".md", ".markdown")
_SUFFIXES = (*NOTE_SUFFIXES, ".txt", ".csv", ".tsv", ".json", ".jsonl", ".ndjson")
_CONVERSATIONS = re.compile(r"conversations(-[0-9]+)?\.json")
_DAMAGE = (zipfile.BadZipFile, gzip.BadGzipFile, EOFError, zlib.error, lzma.LZMAError)
_BINARY = (b"%PDF", b"\x89PNG", b"\xff\xd8\xff", b"SQLite format")


class Source(NamedTuple):
    name: str
    """Its path from the folder that was imported, that folder's name included."""
    open: Callable[[], IO[Any]]
    is_member: bool = False
    """It is one of several in a folder or archive."""

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name.lower().removesuffix(".gz")).suffix

    @contextmanager
    def text(self, encoding: str | None = None) -> Iterator[TextIO]:
        """With every kind of line end as a newline. It can be opened again, also meanwhile."""
        try:
            with ExitStack() as stack:
                raw: Any = stack.enter_context(self.open())
                if raw.peek(2).startswith(b"\x1f\x8b"):
                    raw = io.BufferedReader(
                        _Bounded(stack.enter_context(gzip.open(raw)), self.name)
                    )
                chosen = _encoding(raw.peek(512)[:512], self.name, encoding)
                yield stack.enter_context(io.TextIOWrapper(raw, chosen))
        except UnicodeError as error:
            raise AmbiguousError(
                f"{self.name} is not {encoding or 'UTF-8'} ({getattr(error, 'reason', error)}). "
                "Save it as UTF-8, or give its encoding, as in --encoding cp1252."
            ) from None
        except (*_DAMAGE, NotImplementedError) as error:
            raise UnreadableError(f"{self.name} cannot be unpacked: {error}.") from None
        except OSError as error:
            raise UnreadableError(
                f"{self.name} cannot be read: {error.strerror or error}."
            ) from None


def file_source(path: Path) -> Source:
    return Source(path.name, partial(path.open, "rb"))


def find_sources(path: Path) -> Iterator[Source | Skipped]:
    if path.is_dir():
        yield from _members(list(_in_folder(path)))
    elif not path.is_file():
        raise ValueError(
            f"{path} {'is not a file or folder' if path.exists() else 'does not exist'}."
        )
    elif _is_zip(path):
        with open_zip(path) as archive:
            yield from _members(list(_in_zip(archive, path.stem)))
    else:
        yield file_source(path)


def open_zip(path: Path) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(path)
    except (*_DAMAGE, NotImplementedError, ValueError, OSError) as error:
        raise UnreadableError(f"{path} is a damaged or incomplete zip file: {error}.") from None
    # zipfile never gives more of a member than its stated size. Pictures are never unpacked.
    members = [one for one in archive.infolist() if one.filename.lower().endswith(_SUFFIXES)]
    if (size := sum(one.file_size for one in members)) > MAX_UNPACKED_BYTES:
        problem = f"unpacks to {size:,} bytes; the limit is {MAX_UNPACKED_BYTES:,}"
    elif any(one.flag_bits & 1 for one in members):
        problem = "is encrypted. Unpack it, and import the folder"
    elif "xl/workbook.xml" in archive.namelist() or "mimetype" in archive.namelist():
        problem = "is a spreadsheet or document. Save it as CSV or as text"
    else:
        return archive
    archive.close()
    raise UnreadableError(f"{path} {problem}.")


def read_line(text: TextIO, name: str) -> str:
    line = text.readline(MAX_ITEM_CHARACTERS + 1)
    if len(line) > MAX_ITEM_CHARACTERS:
        raise UnreadableError(f"{name} has a line of more than {MAX_ITEM_CHARACTERS:,} characters.")
    return line


def _is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")


def _in_folder(root: Path) -> Iterator[Source]:
    for folder, inner, names in os.walk(root):
        inner[:] = sorted(name for name in inner if not _is_hidden(name))
        for path in (Path(folder, name) for name in sorted(names) if not _is_hidden(name)):
            if path.is_file():
                name = PurePosixPath(root.resolve().name, *path.relative_to(root).parts)
                yield Source(str(name), partial(path.open, "rb"), True)


def _in_zip(archive: zipfile.ZipFile, stem: str) -> Iterator[Source]:
    paths = {
        PurePosixPath(one.filename): one for one in archive.infolist() if one.filename[-1:] != "/"
    }
    shown = sorted(path for path in paths if path.parts and not any(map(_is_hidden, path.parts)))
    # A zipped folder gives the names, and so the ids, of the folder itself.
    has_root = len({path.parts[0] for path in shown}) == 1 and len(shown[0].parts) > 1
    for path in shown:
        yield Source(
            str(path) if has_root else f"{stem}/{path}", partial(archive.open, paths[path]), True
        )


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "node_modules")


def _members(sources: list[Source]) -> Iterator[Source | Skipped]:
    def is_chats(source: Source) -> bool:
        return bool(_CONVERSATIONS.fullmatch(PurePosixPath(source.name).name))

    is_export = any(is_chats(source) and source.name.count("/") == 1 for source in sources)
    for source in sources:
        if is_export and not is_chats(source):
            yield Skipped(source.name, "a file of the export that holds no conversations")
        elif source.suffix not in _SUFFIXES:
            yield Skipped(source.name, "not a text, Markdown, CSV or JSON file")
        else:
            yield source


def _encoding(head: bytes, name: str, given: str | None) -> str:
    """`given` is for files that are not UTF-16 and have no byte order mark."""
    if (found := json.detect_encoding(head)) != "utf-8" or given:
        return given if given and found == "utf-8" else found
    if head.startswith(_BINARY) or head.count(0) > 2:
        raise UnreadableError(f"{name} is not a text file.")
    return found


class _Bounded(io.RawIOBase):
    """A gzip file does not state its size, so it is counted."""

    def __init__(self, stream: Any, name: str) -> None:
        self._stream = stream
        self._name = name

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._stream.tell() > MAX_UNPACKED_BYTES:
            raise UnreadableError(
                f"{self._name} unpacks to more than {MAX_UNPACKED_BYTES:,} bytes."
            )
        return int(self._stream.readinto(buffer))

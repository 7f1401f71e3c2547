"""One file, plain or compressed, as a stream of text. `archives.py` finds them."""

import gzip
import io
import json
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any, NamedTuple, TextIO

import pyzstd

from retrieval.core.validation import MAX_TEXT_CHARACTERS
from retrieval.formats.parsed import AmbiguousError, UnreadableError

MAX_UNPACKED_BYTES = 20 * 10**9
MAX_LINE_CHARACTERS = 2 * MAX_TEXT_CHARACTERS
"""For a line or paragraph of text, or a row of a table. A shorter one costs only itself."""

HEAD_CHARACTERS = 1 << 16
NOTE_SUFFIXES = (".md", ".markdown")
_BAD_STREAM = (gzip.BadGzipFile, EOFError, zlib.error, lzma.LZMAError, pyzstd.ZstdError)
DAMAGE = (zipfile.BadZipFile, NotImplementedError, *_BAD_STREAM)
_BINARY = (b"%PDF", b"\x89PNG", b"\xff\xd8\xff", b"SQLite format")


class InputFile(NamedTuple):
    name: str
    """Its path from the folder that was imported, that folder's name included."""
    open: Callable[[], IO[Any]]
    is_member: bool = False
    """It is one of several in a folder or archive."""
    path: PurePath = PurePosixPath()
    """Where it lies, on disk or in its zip."""
    files_in: "Listing" = lambda _: {}
    """The files of a folder on the same disk or in the same zip, by name."""

    @property
    def suffix(self) -> str:
        return PurePosixPath(unpacked_name(self.name.lower())).suffix

    @contextmanager
    def text(self, encoding: str | None = None) -> Iterator[TextIO]:
        """With every kind of line end as a newline. It can be opened again, also meanwhile."""
        try:
            with ExitStack() as stack:
                raw: Any = stack.enter_context(self.open())
                if raw.peek(2).startswith(b"\x1f\x8b"):
                    raw = stack.enter_context(_BoundedGzip(self.name, "rb", fileobj=raw))
                elif raw.peek(4).startswith(b"\x28\xb5\x2f\xfd"):
                    raw = stack.enter_context(_BoundedZstd(raw))
                chosen = _encoding(raw.peek(512)[:512], self.name, encoding)
                yield stack.enter_context(io.TextIOWrapper(raw, chosen))
        except UnicodeError as error:
            raise AmbiguousError(
                f"{self.name} is not {encoding or 'UTF-8'} ({getattr(error, 'reason', error)}). "
                "Save it as UTF-8, or give its encoding, as in --encoding cp1252."
            ) from None
        except DAMAGE as error:
            raise UnreadableError(f"{self.name} cannot be unpacked: {error}.") from None
        except OSError as error:
            cause = error.strerror or error
            raise UnreadableError(f"{self.name} cannot be read: {cause}.") from None

    def head(self, encoding: str | None = None) -> str:
        with self.text(encoding) as text:
            return text.read(HEAD_CHARACTERS)

    def lines(self, encoding: str | None) -> Iterator[str]:
        with self.text(encoding) as text:
            yield from read_lines(text, self.name, MAX_LINE_CHARACTERS)


Listing = Callable[[PurePath], Mapping[str, InputFile]]


def unpacked_name(name: str) -> str:
    return name.removesuffix(".gz").removesuffix(".zst")


def file_on_disk(path: Path) -> InputFile:
    return InputFile(path.name, partial(path.open, "rb"), False, path.resolve(), disk_listing())


def disk_listing() -> Listing:
    """Each folder is listed only once, however many files ask for it."""

    @cache
    def files_in(folder: PurePath) -> dict[str, InputFile]:
        with suppress(OSError):
            paths = filter(Path.is_file, Path(folder).iterdir())
            return {one.name: InputFile(one.name, partial(one.open, "rb")) for one in paths}
        return {}

    return files_in


def read_lines(text: TextIO, name: str, most: int) -> Iterator[str]:
    while line := text.readline(most + 1):
        if len(line) > most:
            raise too_long(name, "a line", most)
        yield line


def too_long(place: str, what: str, most: int = MAX_LINE_CHARACTERS) -> UnreadableError:
    return UnreadableError(f"{place} has {what} of more than {most:,} characters.")


def _encoding(head: bytes, name: str, given: str | None) -> str:
    """`given` is for files that are not UTF-16 and have no byte order mark."""
    if (found := json.detect_encoding(head)) != "utf-8" or given:
        return given if given and found == "utf-8" else found
    if head.startswith(_BINARY) or head.count(0) > 2:
        raise UnreadableError(f"{name} is not a text file.")
    return found


class _Bounded(io.BufferedIOBase):
    """A compressed file does not state its size, so it is counted. Text is read through `read1`."""

    def read1(self, size: Any = -1) -> Any:
        if self.tell() > MAX_UNPACKED_BYTES:
            raise OSError(f"it unpacks to more than {MAX_UNPACKED_BYTES:,} bytes")
        return super().read1(size)


class _BoundedGzip(_Bounded, gzip.GzipFile):
    pass


class _BoundedZstd(_Bounded, pyzstd.ZstdFile):
    pass

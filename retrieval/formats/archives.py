"""Find the files to import in a folder or a zip, and in the zips inside those."""

import os
import re
import shutil
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext, suppress
from functools import cache, partial
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any

from retrieval.formats import input_files
from retrieval.formats.input_files import DAMAGE, NOTE_SUFFIXES, InputFile
from retrieval.formats.parsed import Skipped, UnreadableError

MAX_DEPTH = 4
"""How many zips may lie one inside the other."""
MAX_LISTING_BYTES = 25_000_000
"""For a zip's list of its files, which is read whole. It is enough for about 200,000."""

_SUFFIXES = (*NOTE_SUFFIXES, ".txt", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".zip")
_CONVERSATIONS = re.compile(r"conversations(-[0-9]+)?\.json")
_THREAD_PART = re.compile(r"message_([0-9]{1,9})\.json")
# zipfile cannot unpack these in steps of a known size.
_AT_ONCE, _MOST_AT_ONCE = (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA), 200_000_000
_UNPACK = "Unpack it, and import the folder."
_ZIP_FAULTS = (*DAMAGE, ValueError, OSError, MemoryError)
# pathspec matches all that lies below a match too, where git judges each level by itself. They
# would differ after "!docs" or "docs/**", so patterns and paths end in a mark that no name has.
_FILE, _FOLDER, _EITHER = "\0f", "\0d", "\0?"

_Files = Iterator[InputFile | Skipped]
_Rules = list[tuple[Path, Any]]
"""The patterns of .gitignore files, each with its folder."""


class _TooLargeError(UnreadableError):
    """It stops the import, where any other fault of an inner zip costs only that zip."""


class _Allowance:
    """Counts what a zip and all the zips in it unpack to."""

    def __init__(self, name: object) -> None:
        self._name, self._used = name, 0

    def take(self, size: int) -> None:
        self._used += size
        if self._used > input_files.MAX_UNPACKED_BYTES:
            raise _TooLargeError(
                f"{self._name} unpacks to at least {self._used:,} bytes; "
                f"the limit is {input_files.MAX_UNPACKED_BYTES:,}."
            )


def find_files(path: Path) -> _Files:
    """A file can be read only until the next one is asked for."""
    if path.is_dir():
        found = list(_in_folder(path))
        yield from (one for one in found if isinstance(one, Skipped))
        yield from _members([one for one in found if isinstance(one, InputFile)], "", None, 0)
    elif not path.is_file():
        fault = "is not a file or folder" if path.exists() else "does not exist"
        raise ValueError(f"{path} {fault}.")
    elif _is_zip(path):
        with _open(path, str(path), allowance := _Allowance(path)) as archive:
            yield from _members(_in_zip(archive, path.stem), "", allowance, 1)
    else:
        yield input_files.file_on_disk(path)


def open_zip(path: Path) -> zipfile.ZipFile:
    return _open(path, str(path), _Allowance(path))


def _open(file: Path | IO[bytes], name: str, allowance: _Allowance) -> zipfile.ZipFile:
    try:
        is_listable = _listing_bytes(file) <= MAX_LISTING_BYTES
        archive = zipfile.ZipFile(file) if is_listable else None
    except _ZIP_FAULTS as error:
        raise UnreadableError(f"{name} is a damaged or incomplete zip file: {error}.") from None
    if archive is None:
        raise UnreadableError(
            f"{name} lists its files in over {MAX_LISTING_BYTES:,} bytes. {_UNPACK}"
        )
    with ExitStack() as on_failure:
        on_failure.enter_context(archive)
        # zipfile never gives more of a member than its stated size. Pictures are never unpacked.
        members = [one for one in archive.infolist() if _is_read(one.filename)]
        allowance.take(sum(one.file_size for one in members))
        if any(one.flag_bits & 1 for one in members):
            raise UnreadableError(f"{name} is encrypted. {_UNPACK}")
        if any(one.compress_type in _AT_ONCE and one.file_size > _MOST_AT_ONCE for one in members):
            raise UnreadableError(
                f"{name} packs a file of over {_MOST_AT_ONCE:,} bytes with bzip2 or LZMA. {_UNPACK}"
            )
        if {"xl/workbook.xml", "mimetype"} & set(archive.namelist()):
            raise UnreadableError(
                f"{name} is a spreadsheet or document. Save it as CSV or as text."
            )
        on_failure.pop_all()
    return archive


def _listing_bytes(file: Path | IO[bytes]) -> int:
    """zipfile has no public way to tell this before it has read the whole list."""
    private: Any = zipfile
    with file.open("rb") if isinstance(file, Path) else nullcontext(file) as opened:
        end = private._EndRecData(opened)
    return end[private._ECD_SIZE] if end else 0


def _is_read(name: str) -> bool:
    return input_files.unpacked_name(name.lower()).endswith(_SUFFIXES)


def _is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")


def _in_folder(root: Path) -> _Files:
    root, files_in = root.resolve(), input_files.disk_listing()

    @cache
    def rules(folder: Path) -> _Rules:
        """The nearest .gitignore comes first, since it overrules those above it."""
        return _gitignore(folder) + ([] if folder == root else rules(folder.parent))

    for folder, inner, names in os.walk(root):
        shown = PurePosixPath(root.name, *Path(folder).relative_to(root).parts)
        inner[:] = sorted(name for name in inner if not _is_hidden(name))
        for name in [*inner]:
            if _is_ignored(rules(Path(folder)), Path(folder, name), _FOLDER):
                inner.remove(name)
                yield Skipped(str(shown / name), "a folder that a .gitignore lists")
        for name in sorted(names, key=_order):
            if _is_hidden(name) or not (path := Path(folder, name)).is_file():
                continue
            if _is_ignored(rules(path.parent), path, _FILE):
                yield Skipped(str(shown / name), "a file that a .gitignore lists")
            else:
                yield InputFile(str(shown / name), partial(path.open, "rb"), True, path, files_in)


def _is_ignored(rules: _Rules, path: Path, mark: str) -> bool:
    """The caller must not ask about what lies in a folder that is ignored."""
    for folder, patterns in rules:
        verdict = patterns.check_file(path.relative_to(folder).as_posix() + mark).include
        if verdict is not None:
            return bool(verdict)
    return False


def _gitignore(folder: Path) -> _Rules:
    if not (file := folder / ".gitignore").is_file():
        return []
    from pathspec import PathSpec

    patterns: list[Any] = []
    for line in file.read_text("utf-8-sig", "surrogateescape").split("\n"):
        # Git passes over a pattern that it cannot read.
        with suppress(ValueError, re.error):
            patterns += PathSpec.from_lines("gitignore", [_marked(line)]).patterns
    return [(folder, PathSpec(patterns, backend="simple"))]


def _marked(pattern: str) -> str:
    pattern = re.sub(r"(?<!\\) +$", "", pattern)
    if pattern.endswith("\\"):
        # It matches nothing in git, and here it would escape the mark.
        return ""
    mark = _FOLDER if pattern.endswith("/") else _EITHER
    return re.sub(r"/\*\*$", "/**/*", pattern.removesuffix("/")) + mark


def _in_zip(archive: zipfile.ZipFile, stem: str) -> list[InputFile]:
    # Some Windows programs write the paths with backslashes.
    paths = {
        PurePosixPath(one.filename.replace("\\", "/")): one
        for one in archive.infolist()
        if not one.filename.endswith(("/", "\\"))
    }
    shown = [path for path in paths if path.parts and not any(map(_is_hidden, path.parts))]
    shown.sort(key=lambda path: [*map(_order, path.parts)])
    # A zipped folder gives the names, and so the ids, of the folder itself.
    stated = [PurePosixPath(paths[path].filename) for path in shown]
    has_root = len({path.parts[0] for path in stated}) == 1 and len(stated[0].parts) > 1
    folders: dict[PurePath, dict[str, InputFile]] = defaultdict(dict)
    for path, name in zip(shown, stated, strict=True):
        own = str(name) if has_root else f"{stem}/{name}"
        opener = partial(archive.open, paths[path])
        folders[path.parent][path.name] = InputFile(own, opener, True, path, folders.__getitem__)
    return [folders[path.parent][path.name] for path in shown]


def _order(name: str) -> tuple[str, int]:
    """By name, except that the parts of a Messenger thread are numbered from the newest."""
    part = _THREAD_PART.fullmatch(name)
    return ("message_", -int(part[1])) if part else (name, 0)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "node_modules")


def _members(
    found: list[InputFile], prefix: str, allowance: _Allowance | None, depth: int
) -> _Files:
    def is_chats(source: InputFile) -> bool:
        return bool(_CONVERSATIONS.fullmatch(source.path.name))

    is_export = any(is_chats(source) and source.name.count("/") == 1 for source in found)
    for source in (one._replace(name=prefix + one.name) for one in found):
        if is_export and not is_chats(source):
            yield Skipped(source.name, "a file of the export that holds no conversations")
        elif not _is_read(source.name):
            yield Skipped(source.name, "not a text, Markdown, CSV or JSON file")
        elif source.suffix != ".zip":
            yield source
        elif depth >= MAX_DEPTH:
            yield Skipped(source.name, f"a zip inside {MAX_DEPTH} others, which is the limit")
        else:
            yield from _inner_zip(source, allowance or _Allowance(source.name), depth)


def _inner_zip(source: InputFile, allowance: _Allowance, depth: int) -> _Files:
    with ExitStack() as stack:
        try:
            file = stack.enter_context(source.open())
            if depth:
                # Each step back in a packed file would unpack it again from its start.
                packed, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(packed, file)
            archive = stack.enter_context(_open(file, source.name, allowance))
        except _TooLargeError:
            raise
        except _ZIP_FAULTS as error:
            yield Skipped(source.name, "a zip that cannot be read", str(error))
            return
        # The zip's own name goes first, since two zips may hold files of one name.
        found = _in_zip(archive, source.path.stem)
        yield from _members(found, f"{source.name}/", allowance, depth + 1)

"""Write what a file holds into a store, batch by batch, so that running it again is safe."""

import codecs
import os
from collections.abc import Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Literal

from tqdm import tqdm

from retrieval.core.validation import check_flag, check_name, suggest
from retrieval.engine.open_store import OpenStore
from retrieval.errors import UnknownMemoryError
from retrieval.formats.columns import plain
from retrieval.formats.parsed import Options, UnreadableError
from retrieval.formats.records import ALIASES, LABELS
from retrieval.formats.spool import ImportSummary, Spool
from retrieval.retriever import Retriever, store_of
from retrieval.store.reader import ScopeReader
from retrieval.store.retries import retried
from retrieval.write.intake import Intake
from retrieval.write.lookup import Choices, Lookup, Pending

_BATCH = 1024
_BATCH_CHARACTERS = 2_000_000
# A write that fails loses its vectors. With an embedder that is paid for, it is about one request.
_HOSTED_BATCH = 200
_HOSTED_BATCH_CHARACTERS = 30_000


def import_file(
    retriever: Retriever,
    path: str | os.PathLike[str],
    *,
    scope: str | None = None,
    columns: Mapping[str, str] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    encoding: str | None = None,
    again: bool = False,
    replace: bool = False,
    sync: bool = False,
    dry_run: bool = False,
    progress: bool = False,
) -> ImportSummary:
    """Import a file, folder or zip, whose format is told by its content.

    Running it again, also after an interruption, takes only what is new or has changed in the
    file. What the user has deleted, corrected, pinned or tagged since then stays so.
    An item that cannot be used is skipped, and the summary says why. A file that can be read in
    two ways raises ValueError, which names the option that settles it.

    scope: put everything there. Otherwise an item's own scope holds, and then the Retriever's.
    columns: which column or key holds a field, as in {"text": "Body"}.
    date_order: how to read 03/04/2025, if the file's other dates do not tell.
    encoding: for text that is neither UTF-8 nor UTF-16.
    again: take every item afresh, whatever the user has done to its memory.
    replace: let a table's ids replace the different texts that another source gave them.
    sync: also remove the memories of files that have gone from the folder.
    dry_run: count what would happen, and write nothing.
    progress: show it on stderr, if that is a terminal.
    """
    store, options = store_of(retriever), _options(columns or {}, date_order, encoding)
    forced, source = None if scope is None else check_name(scope, "scope"), Path(path).expanduser()
    if store.database.holds(source):
        raise ValueError(f"{source} is the store itself.")
    choices = Choices(check_flag(again, "again"), check_flag(replace, "replace"))
    sync = check_flag(sync, "sync")
    is_hosted = store.embedder.is_hosted(store.database)
    limits = (_HOSTED_BATCH, _HOSTED_BATCH_CHARACTERS) if is_hosted else (_BATCH, _BATCH_CHARACTERS)
    if not dry_run:
        store.require_writable()
    bar = tqdm(desc=source.name, unit=" items", disable=None if progress else True, leave=False)
    with TemporaryFile() as file, bar:
        spool, failure = Spool(file, retriever, forced), None
        try:
            spool.fill(source, options, bar.update)
        except UnreadableError as error:
            failure = error
        summary = spool.summary
        intake = Intake(store, _checked(store, spool, choices), limits, dry_run=dry_run)
        bar.reset(sum(summary.scopes.values()))
        intake.advance = bar.update
        # A fork comes after the session whose turns it repeats.
        for one in sorted(spool.files, key=lambda one: one.is_fork):
            intake.take(one.path, partial(spool.pages, one), needs_matching=one.needs_matching)
        intake.flush()
    _link(intake, spool)
    summary.added, summary.replaced, summary.unchanged = (
        intake.counts[name] for name in ("added", "replaced", "unchanged")
    )
    if failure:
        kept = sum(summary.scopes.values()) * (not dry_run)
        raise ValueError(f"{failure}{f' The {kept:,} memories before that are in.' * bool(kept)}")
    scopes = {*summary.scopes, forced or retriever.scope or "default"}
    for name in scopes if spool.emptied else ():
        summary.removed += intake.memories_of(name, spool.emptied.__contains__, remove=True)
    if source.is_dir():
        has_gone = partial(_has_gone, source.resolve())
        count = sum(intake.memories_of(name, has_gone, remove=sync) for name in scopes)
        summary.removed, summary.gone = summary.removed + count * sync, count * (not sync)
    return summary


def _has_gone(folder: Path, path: str) -> bool:
    # What lies inside a zip is there for as long as the zip is.
    own = Path(path)
    return own.is_relative_to(folder) and not (own.exists() or any(map(Path.is_file, own.parents)))


def _options(columns: Mapping[str, str], date_order: Any, encoding: str | None) -> Options:
    fields = (*ALIASES, *LABELS)
    for field, name in columns.items():
        if field not in fields:
            raise ValueError(f"A column cannot be mapped to {field!r}. {suggest(field, fields)}")
        if not isinstance(name, str):
            raise TypeError(f"The column of {field} must be given by its name, not as {name!r}.")
    if len(set(map(plain, columns.values()))) < len(columns):
        raise ValueError("One column cannot be mapped to two fields.")
    if date_order not in (None, "dmy", "mdy"):
        raise ValueError(f"date_order must be 'dmy' or 'mdy', not {date_order!r}.")
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise ValueError(f"The encoding {encoding!r} is unknown.") from None
    return Options(columns, date_order, encoding and codecs.lookup(encoding).name)


@retried
def _checked(store: OpenStore, spool: Spool, choices: Choices) -> Choices:
    """Refuse a clash of ids before anything is written."""
    clashes, is_known = [] if choices.replace else spool.clashes, False
    files = [one for one in spool.files if one.has_own_ids]
    pending = (Pending(o, one.path) for one in files for page in spool.pages(one) for o in page)
    while page := list(islice(pending, _BATCH)):
        for name in {one.offered.entry.scope for one in page}:
            with store.database.reading() as db:
                if (scope := ScopeReader(db, name)).key:
                    own = [one for one in page if one.offered.entry.scope == name]
                    held = Lookup(scope, own, choices)
                    clashes += [one.offered.entry for one in islice(filter(held.clashes, own), 1)]
                    is_known |= any(held.is_older_note(one.offered) for one in own)
    if clashes:
        raise ValueError(
            f"{clashes[0].label} has the id {clashes[0].record.id!r}, which another source uses "
            "for a different text. Nothing was imported. Use another --scope or other ids, or give "
            "--replace to overwrite such memories."
        )
    return choices._replace(is_known_folder=is_known)


def _link(intake: Intake, spool: Spool) -> None:
    """Links go in last where they point further down the file."""
    for scope, name, place, links in intake.waiting:
        for field, value in links.items():
            try:
                if intake.writer:
                    intake.writer.update(scope, name, {field: value})
            except ValueError as error:
                kind = "an unknown memory" if isinstance(error, UnknownMemoryError) else "itself"
                spool.skip(place, f"a link that leads to {kind} (its memory is in)", str(error))

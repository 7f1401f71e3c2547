"""Save and load a scope's analysis, so that opening the scope need not analyse it again.

It is saved in blocks of 4,096 serials.
"""

import logging
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from datetime import tzinfo

import numpy as np

from retrieval.errors import StoreError
from retrieval.index.analysis import ANALYSIS_VERSION
from retrieval.index.segment import Segment
from retrieval.store import saved_blocks
from retrieval.store.base import Database
from retrieval.store.reader import ScopeReader
from retrieval.store.saved_blocks import BLOCK, SavedBlock
from retrieval.text.terms import STEMMER_VERSION

logger = logging.getLogger("memsift")

# A block is saved again once it has gained at least 16 passages and a sixteenth of its size.
_GROWTH = 16
_READ_AT_ONCE = 3
_CODE = f"{ANALYSIS_VERSION} {STEMMER_VERSION} {unicodedata.unidata_version} {sys.byteorder}"


def load_segments(scope: ScopeReader, zone: tzinfo) -> Iterator[Segment]:
    """The whole scope, read a few blocks at a time. What is not soundly saved is analysed again.

    If all were read at once, the allocator would keep their memory long after they were dropped.
    """
    blocks = blocks_of(range(scope.next_serial))
    for at in range(0, len(blocks), _READ_AT_ONCE):
        yield from _load_blocks(scope, zone, blocks[at : at + _READ_AT_ONCE])


def _load_blocks(scope: ScopeReader, zone: tzinfo, blocks: range) -> Iterator[Segment]:
    saved = {one.block: one for one in saved_blocks.read(scope, blocks)}
    for block in blocks:
        start, end = _serials(scope, block)
        if (one := saved.get(block)) and (segment := _open(one, scope, zone)):
            start = one.through
            yield segment
        if start < end and (page := scope.between(start, end)):
            yield Segment.of(page, zone)


def blocks_of(serials: range) -> range:
    return range(serials.start // BLOCK, (serials.stop - 1) // BLOCK + 1) if serials else range(0)


def due(scope: ScopeReader, zone: tzinfo, blocks: Sequence[int]) -> list[int]:
    """Those of `blocks` that are worth saving now."""
    extents, found = saved_blocks.extents(scope, _stamp(scope, zone), blocks), []
    for block in blocks:
        start, end = _serials(scope, block)
        through = extents.get(block, start)
        if through < end and (end == start + BLOCK or _has_grown(scope, start, through, end)):
            found.append(block)
    return found


def _has_grown(scope: ScopeReader, start: int, through: int, end: int) -> bool:
    """Passages are counted, because one long document takes as long to analyse as many notes."""
    # Each memory has a passage, so the serials give a bound that spares most writes the long sum.
    gained = scope.count_passages(through, end)
    if gained < max(_GROWTH, (through - start) // _GROWTH):
        return False
    return gained >= scope.count_passages(start, through) // _GROWTH


def save(
    database: Database,
    name: str,
    zone: tzinfo,
    blocks: Iterable[int],
    dropped: Iterable[SavedBlock] = (),
) -> None:
    """Save these blocks, holding no lock while their memories are analysed.

    `dropped` are saved blocks that a write has just outdated. Their unchanged rows are reused.
    """
    earlier = {one.block: one for one in dropped}
    try:
        for block in blocks:
            _save_block(database, name, zone, block, earlier.get(block))
    except StoreError as error:
        # The memories are safe, and a missing block costs only time.
        logger.warning("The analysis of a block was not saved. %s", error)


def _save_block(
    database: Database, name: str, zone: tzinfo, block: int, old: SavedBlock | None
) -> None:
    with database.reading() as db:
        scope = ScopeReader(db, name)
        start, end = _serials(scope, block)
        if not (revisions := scope.revisions(start, end)):
            return
        old = old or next(iter(saved_blocks.read(scope, range(block, block + 1))), None)
        if (segment := _renew(scope, zone, revisions, old)) is None:
            return
    new = SavedBlock(block, _stamp(scope, zone), scope.revision, end, segment.to_bytes())
    with database.writing([name]) as db:
        now = ScopeReader(db, name)
        unchanged = now.revision == scope.revision or now.revisions(start, end) == revisions
        if unchanged and now.lineage == scope.lineage:
            saved_blocks.write(now, new)


def _renew(
    scope: ScopeReader, zone: tzinfo, revisions: dict[int, int], old: SavedBlock | None
) -> Segment | None:
    """None if the block has only damaged memories."""
    kept = None
    if old and (segment := _open(old, scope, zone)):
        unchanged = [serial for serial, revision in revisions.items() if revision <= old.revision]
        kept = segment.select(np.isin(segment.rows["serial"], unchanged))
    missing = sorted(revisions.keys() - (kept.rows["serial"].tolist() if kept else ()))
    if not (page := scope.by_serial(missing)):
        return kept if kept and len(kept.rows) else None
    fresh = Segment.of(page, zone)
    if scope.dimensions:
        from retrieval.index.vectors import read_signs

        fresh = fresh._replace(signs=read_signs(scope, fresh.rows))
    return kept.followed_by(fresh) if kept else fresh


def _open(saved: SavedBlock, scope: ScopeReader, zone: tzinfo) -> Segment | None:
    return Segment.from_bytes(saved.data) if saved.stamp == _stamp(scope, zone) else None


def _serials(scope: ScopeReader, block: int) -> tuple[int, int]:
    return block * BLOCK, min((block + 1) * BLOCK, scope.next_serial)


def _stamp(scope: ScopeReader, zone: tzinfo) -> str:
    return f"{_CODE} {zone} {scope.instance} {scope.generation}"

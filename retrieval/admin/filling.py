"""Embed the stored memories that lack vectors or token data, while the store is in use."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

from tqdm import tqdm

from retrieval.core.memory import Stored
from retrieval.embed.base import unit
from retrieval.embed.encoder import Encoder
from retrieval.store import generations
from retrieval.store.base import Connection, Database
from retrieval.store.codec import Embedded
from retrieval.store.generations import Derived
from retrieval.store.reader import ScopeReader
from retrieval.write.drafts import embed_memories
from retrieval.write.entries import Entry

BATCH = 256


def progress_bar(total: int, is_shown: bool) -> "tqdm[Any]":
    return tqdm(desc="embedding", total=total, disable=None if is_shown else True, leave=False)


class Filler(NamedTuple):
    """Each batch is written in a transaction of its own, so an interrupted run loses little."""

    database: Database
    encoder: Encoder
    generation: int
    table: Derived
    """A memory is embedded if it has nothing of `generation` there."""
    cut_to: int | None = None
    """Set if the new vectors are the active ones truncated, so that nothing need be embedded."""

    def fill(
        self, name: str, advance: Callable[[int], object], locked: Connection | None = None
    ) -> int:
        """One pass over a scope. Returns how many were done.

        No lock is held while it embeds, unless it is to work inside the caller's write `locked`.
        """
        after, done = -1, 0
        while True:
            with nullcontext(locked) if locked else self.database.reading() as db:
                read = ScopeReader(db, name)
                serials = generations.lacking(read, self.table, self.generation, after, BATCH)
                memories = read.by_serial(serials)
                old = zip(memories, read.embedded(memories), strict=True) if self.cut_to else ()
                made = {
                    one.serial: Embedded(unit(own.vectors[:, : self.cut_to]), own.tokens)
                    for one, own in old
                    if not isinstance(own, str)
                }
            if not serials:
                return done
            made |= self._embed([one for one in memories if one.serial not in made])
            with nullcontext(locked) if locked else self.database.writing([name]) as db:
                if (scope := ScopeReader(db, name)).lineage == read.lineage:
                    generations.fill(scope, self.generation, made, read.revision)
            after, done = serials[-1], done + len(made)
            advance(len(made))

    def _embed(self, memories: list[Stored]) -> dict[int, Embedded]:
        entries = [Entry("", one.record, f"memory {one.record.id!r}") for one in memories]
        embedded = embed_memories(self.encoder, entries, [one.spans for one in memories])
        return {one.serial: own for one, own in zip(memories, embedded, strict=True)}

"""Some memories, analysed: the unit in which an index grows, and in which it is saved."""

import json
from collections.abc import Sequence
from datetime import tzinfo
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_digest

from retrieval.core.arrays import Array
from retrieval.core.memory import Stored
from retrieval.index.analysis import COLUMNS, column_values, passage_terms
from retrieval.index.postings import Run, term_key
from retrieval.index.vocabulary import list_words

_ROW = np.dtype([*COLUMNS.items(), ("speaker", np.int32), ("session", np.int32)], align=True)
_SAVED_TYPES: tuple[Any, ...] = (_ROW, np.int64, np.int64, np.int32, np.uint16, np.uint8)
_ALIGNMENT = 8

_Names = list[str | None]


class Segment(NamedTuple):
    rows: Array
    """COLUMNS, and each row's position in `speakers` and `sessions`."""
    ids: str
    """Joined by NUL."""
    speakers: _Names
    sessions: _Names
    run: Run
    words: str
    """The terms that a query could misspell. The run knows terms only by their hashes."""
    signs: Array | None = None
    """A row of bits for each passage's vector, if they have been worked out."""

    @staticmethod
    def of(page: Sequence[Stored], zone: tzinfo) -> "Segment":
        speakers: dict[str | None, int] = {}
        sessions: dict[str | None, int] = {}
        rows, passages = [], []
        for stored in page:
            own = passage_terms(stored)
            speaker = speakers.setdefault(stored.record.speaker, len(speakers))
            session = sessions.setdefault(stored.record.session, len(sessions))
            rows.append((*column_values(stored, own, zone), speaker, session))
            passages += own
        ids = "\0".join(stored.record.id for stored in page)
        words = list_words(set().union(*passages))
        return Segment(np.array(rows, _ROW), ids, [*speakers], [*sessions], Run.of(passages), words)

    def select(self, kept: Array) -> "Segment":
        """Only the rows in the mask `kept`. Nothing of the others is left."""
        rows, passages = self.rows[kept], kept.repeat(self.rows["passages"])
        speakers, rows["speaker"] = np.unique(rows["speaker"], return_inverse=True)
        sessions, rows["session"] = np.unique(rows["session"], return_inverse=True)
        run = self.run.select(passages)
        keys = set(run.keys.tolist())
        return Segment(
            rows,
            "\0".join(compress(self.ids.split("\0"), kept.tolist())),
            [self.speakers[at] for at in speakers],
            [self.sessions[at] for at in sessions],
            run,
            " ".join(word for word in self.words.split() if term_key(word) in keys),
            None if self.signs is None else self.signs[passages],
        )

    def followed_by(self, other: "Segment") -> "Segment":
        rows = np.concatenate([self.rows, other.rows], dtype=_ROW)
        rows["speaker"][len(self.rows) :] += len(self.speakers)
        rows["session"][len(self.rows) :] += len(self.sessions)
        signs = None if self.signs is None or other.signs is None else [self.signs, other.signs]
        return Segment(
            rows,
            "\0".join(filter(None, (self.ids, other.ids))),
            self.speakers + other.speakers,
            self.sessions + other.sessions,
            Run.joined([self.run, other.run], [0, int(self.rows["passages"].sum())]),
            list_words({*self.words.split(), *other.words.split()}),
            None if signs is None else np.concatenate(signs),
        )

    def to_bytes(self) -> bytes:
        """A checksum, the length of a JSON header, the header, and the arrays that it counts."""
        # Field by field into zeros: padding could hold any bytes of this process.
        rows = np.zeros(len(self.rows), _ROW)
        for name in _ROW.names or ():
            rows[name] = self.rows[name]
        arrays = [rows, *self.run, np.empty(0) if self.signs is None else self.signs]
        names = [self.ids, self.speakers, self.sessions, self.words]
        header = json.dumps([[array.size for array in arrays], *names]).encode()
        typed = (np.asarray(one, kind) for one, kind in zip(arrays, _SAVED_TYPES, strict=True))
        parts = [len(header).to_bytes(_ALIGNMENT), header, *(one.tobytes() for one in typed)]
        body = b"".join(part.ljust(_aligned(len(part)), b"\0") for part in parts)
        return xxh3_64_digest(body) + body

    @staticmethod
    def is_sound(data: bytes) -> bool:
        return xxh3_64_digest(memoryview(data)[8:]) == data[:8]

    @staticmethod
    def from_bytes(data: bytes) -> "Segment | None":
        """None if they are damaged."""
        if not Segment.is_sound(data):
            return None
        length = int.from_bytes(data[8:16])
        sizes, ids, speakers, sessions, words = json.loads(data[16 : 16 + length])
        arrays, start = [], 16 + _aligned(length)
        for kind, size in zip(_SAVED_TYPES, sizes, strict=True):
            arrays.append(np.frombuffer(data, kind, size, start))
            start += _aligned(arrays[-1].nbytes)
        rows, *others = arrays
        # An index holds on to these, and a view would keep all of `data` in memory.
        *run, signs = (array.copy() for array in others)
        bits = signs.reshape(rows["passages"].sum(), -1) if len(signs) else None
        return Segment(rows, ids, speakers, sessions, Run(*run), words, bits)


def _aligned(length: int) -> int:
    return length + -length % _ALIGNMENT

"""An item that a file offers, with all that is needed to recognise it in the record."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

from retrieval.core.memory import History, Identity, Record
from retrieval.store.items import ROLES, Item, fields_mark, key_of
from retrieval.write.entries import Entry

_AGENTS = ("claude-code:", "gemini:")


class Offered(NamedTuple):
    entry: Entry
    """For an item that is known by its words, the id is the one that format 2 gave it."""
    identity: Identity
    mark: int
    previous: int | None
    unnamed_chat: str = ""
    """Tells a file's chats apart, if their sessions have no names of their own."""
    parent: str = ""
    """The session whose turns this one's begin by repeating."""
    history: History | None = None
    carried: Mapping[str, Any] = {}
    """In an export, the record that goes with the memory."""

    @property
    def record(self) -> Record:
        return self.entry.record

    @property
    def time(self) -> int:
        return self.record.time

    @property
    def is_turn(self) -> bool:
        return bool(self.record.session and self.record.speaker)

    @property
    def is_chat(self) -> bool:
        """Whether `observe` may have been given it too. A chat app's own export never was."""
        # A hook may have sent a coding agent's turn to a server.
        is_transcript = not self.carried and (self.record.session or "").startswith(_AGENTS)
        is_export = self.identity not in ("local", "words") and not is_transcript
        return self.is_turn and self.record.speaker in ROLES and not is_export

    @property
    def size(self) -> int:
        return len(self.record.text) + len(self.record.metadata or "")

    @property
    def needs_its_id(self) -> bool:
        """Programs may refer to a record by its id. Nothing does to a note or a chat's message."""
        return self.identity == "table" or (self.identity == "unique" and not self.is_turn)

    def as_item(self, serial: int, source: int, state: int) -> Item:
        record = self.record
        name = None if self.identity == "words" else key_of(record.id)
        known_by = self.mark, self.previous, name, self.time, fields_mark(record)
        session = key_of(record.session or "") if self.is_turn and not self.carried else None
        role = ROLES.get(record.speaker or "", 0)
        return Item(serial, source, *known_by, session, role, place=serial, state=state)


def with_earlier_id(entry: Entry, text: str, repeats: Counter[bytes]) -> Entry:
    """Stores of formats 1 and 2 hold an item without an id under this one, even once corrected.

    `text` is as the file has it, before any cleaning.
    """
    record = entry.record
    identity: Sequence[object] = [text, *record[2:5], json.loads(record.metadata or "{}")]
    digest = blake2b(json.dumps(identity, sort_keys=True).encode(), digest_size=10).digest()
    repeats[key := entry.scope.encode() + digest] += 1
    name = digest.hex() + (f"-{repeats[key]}" if repeats[key] > 1 else "")
    return entry._replace(record=record._replace(id=name))

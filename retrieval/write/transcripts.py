"""Read the turns of a transcript, as `observe` takes it."""

from collections import Counter
from contextlib import suppress
from datetime import tzinfo
from typing import Any, NamedTuple

from retrieval.core.instants import parse_instant
from retrieval.core.validation import MAX_TEXT_CHARACTERS, check_name, check_text
from retrieval.query.messages import Role, check_list, field_of, read_message
from retrieval.text.capture import spoken

MAX_MESSAGES = 10_000
# OpenAI's Agents SDK gives this to every reply of a model that has no ids.
_PLACEHOLDER_ID = "__fake_id__"


class Turn(NamedTuple):
    role: Role
    text: str
    """What was said. Credentials are still in it."""
    id: str | None
    message: Any

    def time(self, zone: tzinfo) -> int | None:
        """One that cannot be read counts as none, since it would fail every call of the chat."""
        if (given := field_of(self.message, "timestamp")) is not None:
            with suppress(TypeError, ValueError):
                return parse_instant(given, zone, "timestamp")
        return None


def read_transcript(messages: Any) -> list[Turn]:
    """What the user and the assistant said, oldest first."""
    if len(check_list(messages)) > MAX_MESSAGES:
        raise ValueError(
            f"messages has {len(messages):,} messages; the limit is {MAX_MESSAGES:,}. "
            "Pass only the latest ones, or load a whole history with import_file."
        )
    turns = []
    for position, message in enumerate(messages):
        if found := read_message(message, position):
            role, text = found
            if len(text) > MAX_TEXT_CHARACTERS:
                check_text(text, "a message", MAX_TEXT_CHARACTERS)
            if (text := spoken(text, role)) and not text.isspace():
                turns.append(Turn(role, text, _id_of(message), message))
    # An id that several messages have tells none of them apart.
    counts = Counter(one.id for one in turns if one.id)
    if len(counts) == counts.total():
        return turns
    return [one._replace(id=None) if counts[one.id or ""] > 1 else one for one in turns]


def _id_of(message: object) -> str | None:
    if (given := field_of(message, "id")) not in (None, _PLACEHOLDER_ID):
        with suppress(ValueError):
            return check_name(str(given), "id")
    return None

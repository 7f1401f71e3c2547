"""What all chats have in common: a session, an id for each message, and who counts as speaking."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from retrieval.core.memory import Identity
from retrieval.formats.parsed import UNREAD, AmbiguousError, Found, Remark, Skipped
from retrieval.formats.reader import fingerprint
from retrieval.formats.times import TimeReader
from retrieval.formats.values import as_list, as_object, first_text

NOTICE = "a notice"
NOT_SPOKEN = "a system or tool message"
NO_TEXT = "a message without text"
NO_MESSAGES = "a conversation without messages"

_TEXT_BLOCKS = (None, "text", "input_text", "output_text", "audio_transcription")
_REMEMBERED = 1000


@dataclass
class Chat:
    """Turns the messages of one conversation, in their order, into memories."""

    times: TimeReader
    session: str
    title: str = ""
    unnamed: str = ""
    """Where the chat begins, if `session` is only made of its opening words."""
    parent: str = ""
    _time: Any = None
    _repeats: Counter[str] = field(default_factory=Counter)

    def set_time(self, value: Any, place: str) -> list[Remark]:
        """A message without a time takes the one before, so that it keeps its place."""
        try:
            time = self.times.read(value or None, place) or self._time
        except AmbiguousError:
            raise
        except ValueError as error:
            return [Remark(UNREAD, str(error))]
        # Repeats share their time, so a long chat need not remember them all.
        if time != self._time and len(self._repeats) > _REMEMBERED:
            self._repeats.clear()
        self._time = time
        return []

    def message(
        self,
        place: str,
        speaker: str,
        text: str,
        time: Any = None,
        *,
        key: str = "",
        id: str = "",
        remarks: Sequence[Remark] = (),
        identity: Identity = "unique",
        **metadata: Any,
    ) -> Found | Skipped:
        """`key` is the message's id within its chat, and `id` one that is unique everywhere.

        Without either, it is known by its words. The id that is made of them is never stored. It
        only finds what an earlier release stored under it.
        """
        if not text.strip():
            return Skipped(place, NO_TEXT)
        remarks = [*remarks, *self.set_time(time, place)]
        fields = {
            "id": id or f"{self.session}:{key or self.numbered(str(self._time), speaker, text)}",
            "text": text,
            "speaker": speaker if speaker.strip() else None,
            "session": self.session,
            "timestamp": self._time,
            "metadata": {n: v for n, v in {"title": self.title, **metadata}.items() if v},
        }
        identity = identity if (id or key) and not self.unnamed else "words"
        return Found(place, fields, remarks, identity, True, self.unnamed, self.parent)

    def numbered(self, *parts: object) -> str:
        """A key made of `parts`. A repeat gets a number, since a second "yes" is a new message."""
        self._repeats[key := fingerprint(parts)] += 1
        return key if self._repeats[key] == 1 else f"{key}-{self._repeats[key]}"


def text_blocks(content: object) -> list[str]:
    """The texts in a string or a list of blocks. Reasoning, pictures and tool calls have none."""
    parts = [content] if isinstance(content, str) else as_list(content)
    blocks = [{"text": part} if isinstance(part, str) else as_object(part) for part in parts]
    return [first_text(one, "text") for one in blocks if one.get("type") in _TEXT_BLOCKS]

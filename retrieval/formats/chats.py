"""What all chats have in common: a session, an id for each message, and who counts as speaking."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from retrieval.core.memory import Identity
from retrieval.formats.parsed import UNREAD, AmbiguousError, Found, Object, Remark, Skipped
from retrieval.formats.times import TimeReader
from retrieval.formats.values import as_list, as_object, fingerprint, first_text, paragraphs

NOTICE = "a notice"
NOT_SPOKEN = "a system or tool message"
NO_TEXT = "a message without text"
NO_MESSAGES = "a conversation without messages"
RETRACTED = "a message that was edited or regenerated"
SILENT_ROLES = ("system", "developer", "tool", "function")

_ROLES = {"human": "user", "ai": "assistant", "gpt": "assistant"}
_TEXT_BLOCKS = (None, "text", "input_text", "output_text", "audio_transcription")
_REMEMBERED = 1000


class Chat:
    """Turns the messages of one conversation, in their order, into memories."""

    def __init__(
        self,
        times: TimeReader,
        session: str,
        title: str = "",
        *,
        unnamed: str = "",
        parent: str = "",
    ) -> None:
        """`unnamed` is where the chat begins, if `session` is only made of its opening words."""
        self.session = session
        self._unnamed, self._parent = unnamed, parent
        self._times = times
        self._title = title
        self._time: Any = None
        self._repeats: Counter[str] = Counter()

    def set_time(self, value: Any, place: str) -> list[Remark]:
        """A message without a time takes the one before, so that it keeps its place."""
        try:
            time = self._times.read(value or None, place) or self._time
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
            "metadata": {n: v for n, v in {"title": self._title, **metadata}.items() if v},
        }
        identity = identity if (id or key) and not self._unnamed else "words"
        return Found(place, fields, remarks, identity, True, self._unnamed, self._parent)

    def numbered(self, *parts: object) -> str:
        """A key made of `parts`. A repeat gets a number, since a second "yes" is a new message."""
        self._repeats[key := fingerprint(parts)] += 1
        return key if self._repeats[key] == 1 else f"{key}-{self._repeats[key]}"


def speaker_of(role: str) -> str:
    """The two sides of a chat with an assistant are always "user" and "assistant"."""
    return _ROLES.get(role.lower(), role)


def text_blocks(content: object) -> list[str]:
    """The texts in a string or a list of blocks. Reasoning, pictures and tool calls have none."""
    parts = [content] if isinstance(content, str) else as_list(content)
    blocks = [{"text": part} if isinstance(part, str) else as_object(part) for part in parts]
    return [first_text(one, "text") for one in blocks if one.get("type") in _TEXT_BLOCKS]


def message_text(message: Object) -> str:
    """Some layouts have the text twice, in blocks and whole."""
    content = message.get("content")
    if isinstance(content, dict):
        content = content.get("parts") or content.get("text")
    return paragraphs(*text_blocks(content)) or first_text(message, "text")

"""LangChain's messages, as `messages_to_dict` or `dumps` writes them. A file is one chat."""

from itertools import islice

from retrieval.formats.chats import NOT_SPOKEN, SILENT_ROLES, Chat, message_text, speaker_of
from retrieval.formats.parsed import Found, Items, Object, Skipped
from retrieval.formats.reader import Reader
from retrieval.formats.values import as_object, fingerprint, first_text

_KINDS = ("human", "ai", "chat", "system", "tool", "function", "remove")


class LangChain(Reader):
    name = "LangChain messages"
    _chat: Chat | None = None

    def recognises(self, item: Object) -> bool:
        kind, data = _parts(item)
        return kind in _KINDS and "content" in data and "text" not in item

    def read(self, place: str, item: Object) -> Items:
        if self._chat is None:
            # The first exchange names the conversation, since many begin with the same greeting.
            rows = (row.fields for row in self.file.rows() if isinstance(row, Found))
            spoken = (turn for turn in map(_turn, rows) if all(turn))
            session = f"langchain:{fingerprint([*islice(spoken, 2)])}"
            self._chat = Chat(self.file.times, session, unnamed=place)
        speaker, text = _turn(item)
        yield self._chat.message(place, speaker, text) if speaker else Skipped(place, NOT_SPOKEN)


def _parts(item: Object) -> tuple[str, Object]:
    data = as_object(item.get("kwargs" if "lc" in item else "data"))
    kind = first_text(data if "lc" in item else item, "type")
    return kind.removesuffix("MessageChunk").lower(), data


def _turn(item: Object) -> tuple[str, str]:
    """The speaker, which is empty for what nobody said, and the text."""
    kind, data = _parts(item)
    role = first_text(data, "role") if kind == "chat" else kind
    return "" if role in SILENT_ROLES else speaker_of(role), message_text(data)

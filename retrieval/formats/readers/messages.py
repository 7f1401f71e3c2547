"""OpenAI-style messages: a conversation in each object, or a message in each."""

from retrieval.core.memory import Identity
from retrieval.formats.chats import (
    NO_MESSAGES,
    NO_TEXT,
    NOT_SPOKEN,
    SILENT_ROLES,
    Chat,
    message_text,
)
from retrieval.formats.parsed import Found, Items, Object, Remark, Skipped
from retrieval.formats.reader import Reader
from retrieval.formats.records import name_of, raw_fields, read_record
from retrieval.formats.unused import unused_fields
from retrieval.formats.values import as_object, fingerprint, first_text, objects

_TEXT_CONTENTS = (None, "text", "multimodal_text", "code")
_TIME_KEYS = ("create_time", "created_at", "timestamp")


class Conversation(Reader):
    """ChatGPT's and Claude's readers differ in where the messages are, and in their text."""

    name = "chat messages"

    def recognises(self, item: Object) -> bool:
        return isinstance(item.get("messages"), list)

    def read(self, place: str, item: Object) -> Items:
        return self.read_messages(place, item, objects(item["messages"]))

    def text_of(self, message: Object) -> str:
        return message_text(message) or first_text(message, "message", "body")

    def read_messages(self, place: str, conversation: Object, messages: list[Object]) -> Items:
        if not messages:
            yield Skipped(place, NO_MESSAGES)
            return
        session = first_text(conversation, "conversation_id", "uuid", "id")
        title = first_text(conversation, "title", "name")
        unnamed = "" if session else place
        chat = Chat(self.file.times, session or fingerprint(messages[:3]), title, unnamed=unnamed)
        chat.set_time(_time(conversation), place)
        for number, message in enumerate(messages, 1):
            own_place = f"{place}, message {number}"
            if reason := _why_unspoken(message):
                yield Skipped(own_place, reason)
                continue
            role = _role(message)
            key = first_text(message, "uuid", "id")
            # An app's own export has ids that no other chat has. Anyone's file may count from 1.
            identity: Identity = "local" if type(self) is Conversation else "unique"
            if not key:
                identity = "words"
                key = f"{number}-{fingerprint([role or None, message_text(message)])}"
            speaker, time, remarks = self._who_and_when(message)
            text = self.text_of(message)
            yield chat.message(
                own_place, speaker, text, time, key=key, remarks=remarks, identity=identity
            )

    def _who_and_when(self, message: Object) -> tuple[str, object, list[Remark]]:
        """Another program's chat may call its speakers and times by other names."""
        speaker, time, columns = _role(message), _time(message), self.file.options.columns
        if type(self) is not Conversation:
            return speaker, time, []
        fields, rest = raw_fields(message, columns)
        if "speaker" in columns or not speaker:
            speaker = name_of(fields.get("speaker")) or speaker
        if "timestamp" in columns or not time:
            time = fields.get("timestamp") or time
        filled = [name for name, one in (("speaker", speaker), ("timestamp", time)) if one]
        return speaker, time, unused_fields(filled, rest)


class Message(Reader):
    """The file is the conversation."""

    name = "chat messages"
    _session = ""

    def recognises(self, item: Object) -> bool:
        return "role" in item and "text" not in item and ("content" in item or "tool_calls" in item)

    def read(self, place: str, item: Object) -> Items:
        text = message_text(item)
        if reason := _why_unspoken(item) or NO_TEXT * (not text.strip()):
            yield Skipped(place, reason)
            return
        self._session = self._session or fingerprint(item)
        columns = self.file.options.columns
        found = read_record(place, item | {"content": text}, columns, self.file.times)
        if isinstance(found, Found):
            unnamed = "" if found.fields.get("session") else self.file.source.name
            found.fields["session"] = found.fields.get("session") or self._session
            identity: Identity = "unique" if found.identity == "unique" else "local"
            found = found._replace(identity=identity, is_turn=True, unnamed_chat=unnamed)
        yield found


def _why_unspoken(message: Object) -> str:
    if _role(message) in SILENT_ROLES or message.get("recipient") not in (None, "all"):
        return NOT_SPOKEN
    is_hidden = as_object(message.get("metadata")).get("is_visually_hidden_from_conversation")
    if is_hidden or as_object(message.get("content")).get("content_type") not in _TEXT_CONTENTS:
        return "a hidden message"
    return ""


def _role(message: Object) -> str:
    role = first_text(message.get("author"), "role") or first_text(message, "role", "sender")
    return "user" if role == "human" else role


def _time(value: Object) -> object:
    return next((value[key] for key in _TIME_KEYS if value.get(key)), None)

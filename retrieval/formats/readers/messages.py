"""The logs that programs keep of chats with a model: OpenAI's style, LangChain's and ShareGPT's."""

from collections import Counter
from itertools import islice

from retrieval.core.memory import Identity
from retrieval.formats.chats import NO_MESSAGES, NO_TEXT, NOT_SPOKEN, Chat, text_blocks
from retrieval.formats.columns import unused_fields
from retrieval.formats.parsed import Found, Items, Object, Remark, Skipped
from retrieval.formats.reader import File, Reader, fingerprint, paragraphs
from retrieval.formats.records import name_of, raw_fields, read_record
from retrieval.formats.values import are_turns, as_name, as_object, first_text, has_text, objects

_ROLES = {"human": "user", "ai": "assistant", "gpt": "assistant"}
_SILENT_ROLES = ("system", "developer", "tool", "function")
_TEXT_CONTENTS = (None, "text", "multimodal_text", "code")
_TIME_KEYS = ("create_time", "created_at", "timestamp")
_LANGCHAIN_KINDS = ("human", "ai", "chat", "system", "tool", "function", "remove")
_SHAREGPT_SILENT = (*_SILENT_ROLES, "function_call", "function_response", "observation")
_SHAREGPT_ASSISTANTS = ("chatgpt", "bard", "bing", "model")


class Conversation(Reader):
    """ChatGPT's and Claude's readers differ in where the messages are, and in their text."""

    name = "chat messages"

    def recognises(self, item: Object) -> bool:
        return isinstance(item.get("messages"), list)

    def messages_of(self, item: Object) -> tuple[list[Object], int]:
        """Those that count, and how many others were edited or regenerated."""
        return objects(item["messages"]), 0

    def text_of(self, message: Object) -> str:
        return message_text(message) or first_text(message, "message", "body")

    def read(self, place: str, item: Object) -> Items:
        messages, retracted = self.messages_of(item)
        yield from [Skipped(place, "a message that was edited or regenerated")] * retracted
        if not messages:
            yield Skipped(place, NO_MESSAGES)
            return
        session = first_text(item, "conversation_id", "uuid", "id")
        title = first_text(item, "title", "name")
        unnamed = "" if session else place
        chat = Chat(self.file.times, session or fingerprint(messages[:3]), title, unnamed=unnamed)
        chat.set_time(_time(item), place)
        for number, message in enumerate(messages, 1):
            at = f"{place}, message {number}"
            if reason := _why_unspoken(message):
                yield Skipped(at, reason)
                continue
            key = first_text(message, "uuid", "id")
            # An app's own export has ids that no other chat has. Anyone's file may count from 1.
            identity: Identity = "local" if type(self) is Conversation else "unique"
            if not key:
                identity = "words"
                key = f"{number}-{fingerprint([_role(message) or None, message_text(message)])}"
            speaker, time, remarks = self._who_and_when(message)
            text = self.text_of(message)
            yield chat.message(at, speaker, text, time, key=key, remarks=remarks, identity=identity)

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
    if _role(message) in _SILENT_ROLES or message.get("recipient") not in (None, "all"):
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


def message_text(message: Object) -> str:
    """Some layouts have the text twice, in blocks and whole."""
    content = message.get("content")
    if isinstance(content, dict):
        content = content.get("parts") or content.get("text")
    return paragraphs(*text_blocks(content)) or first_text(message, "text")


class LangChain(Reader):
    """As `messages_to_dict` or `dumps` writes them. A file is one chat."""

    name = "LangChain messages"
    _chat: Chat | None = None

    def recognises(self, item: Object) -> bool:
        kind, data = _parts(item)
        return kind in _LANGCHAIN_KINDS and "content" in data and "text" not in item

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
    return "" if role in _SILENT_ROLES else _speaker_of(role), message_text(data)


class ShareGpt(Reader):
    """Conversations of {"from", "value"}, without times."""

    name = "ShareGPT"

    def __init__(self, file: File) -> None:
        super().__init__(file)
        self._openings: Counter[str] = Counter()

    def recognises(self, item: Object) -> bool:
        return are_turns(_turns(item)) and not has_text(item)

    def read(self, place: str, item: Object) -> Items:
        # In a data set of preferences, the better answer stands apart.
        chosen = as_object(item.get("chosen"))
        turns = objects(_turns(item)) + [chosen] * bool(chosen)
        roles = [first_text(one, "from").strip() for one in turns]
        texts = [paragraphs(*text_blocks(one.get("value"))) for one in turns]
        said = list(zip(roles, texts, strict=True))
        spoken = [turn for turn in said if turn[0] not in _SHAREGPT_SILENT]
        # Ids repeat between data sets, and conversations may begin alike.
        own_id = as_name(item.get("id"))
        self._openings[opening := fingerprint([own_id, spoken[: 1 if own_id else 2]])] += 1
        chat = Chat(self.file.times, f"sharegpt:{opening}-{self._openings[opening]}", unnamed=place)
        for number, (role, text) in enumerate(said, 1):
            own_place = f"{place}, message {number}"
            if role in _SHAREGPT_SILENT:
                yield Skipped(own_place, NOT_SPOKEN)
            else:
                speaker = "assistant" if role in _SHAREGPT_ASSISTANTS else _speaker_of(role)
                yield chat.message(own_place, speaker, text, conversation=own_id)


def _turns(item: Object) -> object:
    """The first exports called them "items"."""
    return item.get("conversations") or item.get("items")


def _speaker_of(role: str) -> str:
    """The two sides of a chat with an assistant are always "user" and "assistant"."""
    return _ROLES.get(role.lower(), role)

"""Codex CLI's rollouts: a line about the session, and then an event on each line."""

from retrieval.formats.chats import NOT_SPOKEN, Chat, text_blocks
from retrieval.formats.narration import TOOL_CALL
from retrieval.formats.parsed import Items, Object, Skipped
from retrieval.formats.reader import Reader
from retrieval.formats.values import as_object, first_text, paragraphs
from retrieval.text.capture import spoken

_KINDS = ("session_meta", "response_item", "event_msg", "turn_context")


class Codex(Reader):
    name = "Codex transcript"
    _chat: Chat | None = None
    _project = ""
    _is_subagent = False

    def recognises(self, item: Object) -> bool:
        if self._chat or (item.get("type") in _KINDS and isinstance(item.get("payload"), dict)):
            return True
        # The first versions wrote each payload bare, without a time.
        is_rollout = self.file.source.path.name.startswith("rollout-")
        return is_rollout and item.keys() >= {"id", "timestamp", "instructions"}

    def read(self, place: str, item: Object) -> Items:
        payload = as_object(item.get("payload", item))
        if self._chat is None:
            about = payload if item.get("type") in ("session_meta", None) else {}
            session = first_text(about, "id") or self.file.source.path.stem
            parent = first_text(about, "forked_from_id")
            self._chat = Chat(
                self.file.times, f"codex:{session}", parent=parent and f"codex:{parent}"
            )
            self._chat.set_time(item.get("timestamp"), place)
            self._project = first_text(about, "cwd")
            self._is_subagent = "subagent" in as_object(about.get("source"))
        role, texts = first_text(payload, "role"), text_blocks(payload.get("content"))
        if role == "user":
            texts = [spoken(text, role) for text in texts]
        # An "event_msg" only repeats a message.
        is_speech = payload.get("type") == "message" and role in ("user", "assistant")
        if is_speech and not self._is_subagent and (text := paragraphs(*texts)):
            time = item.get("timestamp")
            yield self._chat.message(place, role, text, time, project=self._project)
        else:
            calls = first_text(payload, "type").endswith("_call")
            yield Skipped(place, TOOL_CALL if calls else NOT_SPOKEN)

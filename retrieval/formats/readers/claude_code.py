"""Claude Code's transcripts: an event on each line."""

from contextlib import suppress
from functools import cached_property
from itertools import islice

from retrieval.formats.chats import NOT_SPOKEN, Chat, text_blocks
from retrieval.formats.input_files import InputFile
from retrieval.formats.narration import TOOL_CALL
from retrieval.formats.parsed import Found, Items, Object, Skipped, UnreadableError
from retrieval.formats.reader import Reader
from retrieval.formats.values import as_object, fingerprint, first_text, objects, paragraphs
from retrieval.text.capture import spoken

_LOOK_AHEAD = 50
# A sidechain is a sub-agent's work, which is a tool call to the conversation.
_NOT_SPEECH = ("isMeta", "isSidechain", "isCompactSummary", "isApiErrorMessage")


class ClaudeCode(Reader):
    name = "Claude Code transcript"
    _is_transcript = False

    @staticmethod
    def is_companion(source: InputFile) -> bool:
        """A tool's long output is kept in SESSION/tool-results/, beside SESSION.jsonl."""
        folder = source.path.parent
        return folder.name == "tool-results" and (
            f"{folder.parent.name}.jsonl" in source.files_in(folder.parent.parent)
        )

    def recognises(self, item: Object) -> bool:
        self._is_transcript = (
            self._is_transcript or _is_event(item) or ("type" in item and self._has_early_event)
        )
        return self._is_transcript

    @cached_property
    def _has_early_event(self) -> bool:
        """Summaries, snapshots and the like may come first, and each version has new kinds."""
        with suppress(UnreadableError):
            rows = islice(self.file.rows(), _LOOK_AHEAD * ('"sessionId"' in self.file.head))
            return any(isinstance(row, Found) and _is_event(row.fields) for row in rows)
        return False

    def read(self, place: str, item: Object) -> Items:
        speaker, message = first_text(item, "type"), as_object(item.get("message"))
        queued = as_object(item.get("attachment"))
        # What the user types while the agent is at work is recorded as an attachment.
        if queued.get("type") == "queued_command" and not queued.get("isMeta"):
            speaker, message = "user", {"content": queued.get("prompt")}
        origin = first_text(queued.get("origin") or item.get("origin"), "kind")
        texts = text_blocks(message.get("content"))
        if speaker == "user":
            texts = [spoken(text, speaker) for text in texts if origin in ("", "human")]
        is_speech = speaker in ("user", "assistant") and message.get("model") != "<synthetic>"
        is_speech = is_speech and not any(map(item.get, _NOT_SPEECH))
        calls = is_speech and any(
            o.get("type") == "tool_use" for o in objects(message.get("content"))
        )
        if is_speech and (text := paragraphs(*texts)):
            yield self._turn(place, item, speaker, text)
        elif not calls:
            yield Skipped(place, NOT_SPOKEN)
        if calls:
            yield Skipped(place, TOOL_CALL)

    def _turn(self, place: str, item: Object, speaker: str, text: str) -> Found | Skipped:
        session = first_text(item, "sessionId") or self.file.source.path.stem
        time = item.get("timestamp")
        parent = first_text(item.get("forkedFrom"), "sessionId")
        chat = Chat(
            self.file.times, f"claude-code:{session}", parent=parent and f"claude-code:{parent}"
        )
        # A resumed session repeats the earlier events, so the id leaves out the session.
        own = fingerprint([item.get("uuid") or place, time, text])
        return chat.message(
            place,
            speaker,
            text,
            time,
            id=f"claude-code:{own}",
            # Only the event's UUID, which is not stored, keeps that id from giving the text away.
            identity="unique" if item.get("uuid") else "words",
            project=first_text(item, "cwd"),
        )


def _is_event(item: Object) -> bool:
    kind = item.get("type")
    if kind in ("user", "assistant") and isinstance(item.get("message"), dict):
        return "sessionId" in item or "uuid" in item
    is_linked = "parentUuid" in item or kind == "queue-operation"
    return is_linked and "sessionId" in item and "text" not in item

"""Claude Code's transcripts: an event on each line."""

import re

from retrieval.formats.chats import NOT_SPOKEN, Chat, text_blocks
from retrieval.formats.items import Items, Object, Skipped
from retrieval.formats.reader import Reader
from retrieval.formats.sources import Source
from retrieval.formats.values import as_object, fingerprint, first_text, paragraphs

# Events that may come before the first message, each with a key that it always has.
_OPENINGS = {
    "summary": "leafUuid",
    "file-history-snapshot": "snapshot",
    "queue-operation": "operation",
}
# A sidechain is a sub-agent's work, which is a tool call to the conversation.
_NOT_SPEECH = ("isMeta", "isSidechain", "isCompactSummary", "isApiErrorMessage")
# What the program writes in the user's name.
_INSERTED = re.compile(
    r"\s*(?:<(?:command-|local-command-|bash-(?:input|std)|task-notification>|teammate-message"
    r"|user-prompt-submit-hook>)|\[Request interrupted by user"
    r"|Caveat: The messages below were generated)"
)
_CONTEXT = re.compile(r"<(system-reminder|ide_[a-z_]+)>.*?(?:</\1>|\Z)", re.DOTALL)
_MEMORY_TAGS = re.compile("</?user-memory-input>")


class ClaudeCode(Reader):
    name = "Claude Code transcript"
    _is_transcript = False

    @staticmethod
    def is_companion(source: Source) -> bool:
        """A tool's long output is kept in SESSION/tool-results/, beside SESSION.jsonl."""
        folder = source.path.parent
        return folder.name == "tool-results" and (
            f"{folder.parent.name}.jsonl" in source.files_in(folder.parent.parent)
        )

    def recognises(self, item: Object) -> bool:
        if self._is_transcript:
            return True
        kind = first_text(item, "type")
        if kind in ("user", "assistant") and isinstance(item.get("message"), dict):
            return "sessionId" in item or "uuid" in item
        is_event = bool(kind) and "sessionId" in item and "text" not in item
        return _OPENINGS.get(kind) in item or (
            is_event and ("parentUuid" in item or (kind == "system" and "uuid" in item))
        )

    def read(self, place: str, item: Object) -> Items:
        self._is_transcript = True
        speaker, message = first_text(item, "type"), as_object(item.get("message"))
        queued = as_object(item.get("attachment"))
        # What the user types while the agent is at work is recorded as an attachment.
        if queued.get("type") == "queued_command" and not queued.get("isMeta"):
            speaker, message = "user", {"content": queued.get("prompt")}
        origin = first_text(queued.get("origin") or item.get("origin"), "kind")
        texts = text_blocks(message.get("content"))
        if speaker == "user":
            texts = [_typed(text) for text in texts if origin in ("", "human")]
        is_speech = speaker in ("user", "assistant") and message.get("model") != "<synthetic>"
        if not is_speech or any(map(item.get, _NOT_SPEECH)) or not (text := paragraphs(*texts)):
            yield Skipped(place, NOT_SPOKEN)
            return
        session = first_text(item, "sessionId") or self.file.source.path.stem
        time = item.get("timestamp")
        # A resumed or forked session repeats the earlier events, so the id leaves out the session.
        own = fingerprint([item.get("uuid") or place, time, text])
        yield Chat(self.file.times, f"claude-code:{session}").message(
            place, speaker, text, time, id=f"claude-code:{own}", project=first_text(item, "cwd")
        )


def _typed(text: str) -> str:
    if text.lstrip().startswith("<") or text.rstrip().endswith("</system-reminder>"):
        text = _MEMORY_TAGS.sub("", _CONTEXT.sub("", text)).strip()
    return "" if _INSERTED.match(text) else text

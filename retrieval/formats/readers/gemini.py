"""Gemini CLI's sessions: one object, or a line about the session and then one for each change."""

from retrieval.formats.chats import NOT_SPOKEN, Chat, text_blocks
from retrieval.formats.narration import TOOL_CALL
from retrieval.formats.parsed import Found, Items, Object, Skipped
from retrieval.formats.reader import Reader
from retrieval.formats.values import (
    as_list,
    as_object,
    fingerprint,
    first_text,
    objects,
    paragraphs,
)
from retrieval.text.capture import spoken

_SPEAKERS = {"user": "user", "gemini": "assistant"}


class Gemini(Reader):
    name = "Gemini CLI transcript"
    _is_read = False

    def recognises(self, item: Object) -> bool:
        kinds = (one.get("type") for one in objects(item.get("messages")))
        return self._is_read or (
            "sessionId" in item and ("projectHash" in item or "gemini" in kinds)
        )

    def read(self, place: str, item: Object) -> Items:
        """A message is written again whenever it changes, so all lines are read with the first."""
        if "messages" in item:
            changes: Items = iter([Found(place, item)])
        elif self._is_read:
            return
        else:
            changes, self._is_read = self.file.rows(), True
        chat = Chat(self.file.times, f"gemini:{first_text(item, 'sessionId')}")
        project = self._project()
        for key, (at, speaker, text, time, calls) in _latest(changes).items():
            if speaker and text and item.get("kind") != "subagent":
                # Two UUIDs would take much of a prompt's line.
                name = f"gemini:{fingerprint([chat.session, key])}"
                yield chat.message(at, speaker, text, time, id=name, project=project)
            elif not calls:
                yield Skipped(at, NOT_SPOKEN)
            if calls:
                yield Skipped(at, TOOL_CALL)

    def _project(self) -> str:
        """The folder above "chats" has a file that names it."""
        source = self.file.source
        marker = source.files_in(source.path.parent.parent).get(".project_root")
        return marker.head().strip() if marker else ""


def _latest(changes: Items) -> dict[str, tuple[str, str, str, object, bool]]:
    """By id: each message's place, speaker, text and time, and whether it calls a tool."""
    messages: dict[str, tuple[str, str, str, object, bool]] = {}
    for place, change, *_ in (one for one in changes if isinstance(one, Found)):
        while first_text(change, "$rewindTo") in messages:
            messages.popitem()
        listed = objects(change.get("messages") or as_object(change.get("$set")).get("messages"))
        for one in listed or [change] * ("type" in change):
            # What was typed is kept apart if files were read into the message.
            content = one.get("displayContent") or one.get("content")
            parts = [p for p in as_list(content) or [content] if not as_object(p).get("thought")]
            speaker = _SPEAKERS.get(first_text(one, "type"), "")
            text = paragraphs(*(spoken(block, speaker) for block in text_blocks(parts)))
            key = first_text(one, "id") or str(len(messages))
            messages[key] = place, speaker, text, one.get("timestamp"), bool(one.get("toolCalls"))
    return messages

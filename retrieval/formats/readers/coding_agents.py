"""The transcripts of Claude Code, Codex CLI and Gemini CLI."""

from contextlib import suppress
from functools import cached_property
from itertools import islice

from retrieval.core.memory import Identity
from retrieval.formats.chats import NOT_SPOKEN, Chat, text_blocks
from retrieval.formats.input_files import InputFile
from retrieval.formats.parsed import Found, Items, NamedItems, Object, Skipped, UnreadableError
from retrieval.formats.reader import Reader, fingerprint, paragraphs
from retrieval.formats.values import as_list, as_object, first_text, objects
from retrieval.text.capture import spoken

_LOOK_AHEAD = 50
# A sidechain is a sub-agent's work, which is a tool call to the conversation.
_NOT_SPEECH = ("isMeta", "isSidechain", "isCompactSummary", "isApiErrorMessage")
_CODEX_KINDS = ("session_meta", "response_item", "event_msg", "turn_context")
_GEMINI_SPEAKERS = {"user": "user", "gemini": "assistant"}
_TOOL_CALL = "a tool call"
_NARRATION = "an agent's remark before a tool call"
_LONGEST_NARRATION = 250
"""A longer remark usually says what was found or decided."""


class ClaudeCode(Reader):
    """An event on each line."""

    name = "Claude Code transcript"
    _is_transcript = False

    @staticmethod
    def is_companion(source: InputFile) -> bool:
        """A tool's long output is kept in SESSION/tool-results/, beside SESSION.jsonl."""
        is_output, session = source.path.parent.name == "tool-results", source.path.parent.parent
        return is_output and f"{session.name}.jsonl" in source.files_in(session.parent)

    def recognises(self, item: Object) -> bool:
        if not self._is_transcript:
            self._is_transcript = _is_event(item) or ("type" in item and self._has_early_event)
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
        if not is_speech or any(map(item.get, _NOT_SPEECH)):
            yield Skipped(place, NOT_SPOKEN)
            return
        calls = any(one.get("type") == "tool_use" for one in objects(message.get("content")))
        text = paragraphs(*texts)
        yield from _outcome(place, self._turn(place, item, speaker, text) if text else None, calls)

    def _turn(self, place: str, item: Object, speaker: str, text: str) -> Found | Skipped:
        session = first_text(item, "sessionId") or self.file.source.path.stem
        time = item.get("timestamp")
        parent = first_text(item.get("forkedFrom"), "sessionId")
        parent = parent and f"claude-code:{parent}"
        chat = Chat(self.file.times, f"claude-code:{session}", parent=parent)
        # A resumed session repeats the earlier events, so the id leaves out the session.
        name = f"claude-code:{fingerprint([item.get('uuid') or place, time, text])}"
        # Only the event's UUID, which is not stored, keeps that id from giving the text away.
        identity: Identity = "unique" if item.get("uuid") else "words"
        project = first_text(item, "cwd")
        return chat.message(place, speaker, text, time, id=name, identity=identity, project=project)


def _is_event(item: Object) -> bool:
    kind = item.get("type")
    if kind in ("user", "assistant") and isinstance(item.get("message"), dict):
        return "sessionId" in item or "uuid" in item
    is_linked = "parentUuid" in item or kind == "queue-operation"
    return is_linked and "sessionId" in item and "text" not in item


class Codex(Reader):
    """A line about the session, and then an event on each line."""

    name = "Codex transcript"
    _chat: Chat | None = None
    _project = ""
    _is_subagent = False

    def recognises(self, item: Object) -> bool:
        has_payload = isinstance(item.get("payload"), dict)
        if self._chat or (has_payload and item.get("type") in _CODEX_KINDS):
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
            parent = parent and f"codex:{parent}"
            self._chat = Chat(self.file.times, f"codex:{session}", parent=parent)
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
            yield Skipped(place, _TOOL_CALL if calls else NOT_SPOKEN)


class Gemini(Reader):
    """One object, or a line about the session and then one for each change."""

    name = "Gemini CLI transcript"
    _is_read = False

    def recognises(self, item: Object) -> bool:
        kinds = (one.get("type") for one in objects(item.get("messages")))
        is_session = "sessionId" in item and ("projectHash" in item or "gemini" in kinds)
        return self._is_read or is_session

    def read(self, place: str, item: Object) -> Items:
        """A message is written again whenever it changes, so all lines are read with the first."""
        if "messages" in item:
            changes: Items = iter([Found(place, item)])
        elif self._is_read:
            return
        else:
            changes, self._is_read = self.file.rows(), True
        chat = Chat(self.file.times, f"gemini:{first_text(item, 'sessionId')}")
        # The folder above "chats" has a file that names the project.
        source = self.file.source
        marker = source.files_in(source.path.parent.parent).get(".project_root")
        project = marker.head().strip() if marker else ""
        for key, (at, speaker, text, time, calls) in _latest(changes).items():
            turn = None
            if speaker and text and item.get("kind") != "subagent":
                # Two UUIDs would take much of a prompt's line.
                name = f"gemini:{fingerprint([chat.session, key])}"
                turn = chat.message(at, speaker, text, time, id=name, project=project)
            yield from _outcome(at, turn, calls)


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
            speaker = _GEMINI_SPEAKERS.get(first_text(one, "type"), "")
            text = paragraphs(*(spoken(block, speaker) for block in text_blocks(parts)))
            key = first_text(one, "id") or str(len(messages))
            messages[key] = place, speaker, text, one.get("timestamp"), bool(one.get("toolCalls"))
    return messages


def _outcome(place: str, turn: Found | Skipped | None, calls: bool) -> Items:
    """A tool call comes after what was said with it, as `without_narration` expects."""
    if turn or not calls:
        yield turn or Skipped(place, NOT_SPOKEN)
    if calls:
        yield Skipped(place, _TOOL_CALL)


def without_narration(items: NamedItems) -> NamedItems:
    """Leave out what an agent says only to announce its next tool call.

    A reply is held back until the next item shows whether a tool call follows it.
    """
    held: tuple[str, Found] | None = None
    try:
        for layout, item in items:
            if held and isinstance(item, Found):
                yield held
                held = None
            elif held and isinstance(item, Skipped) and item.reason == _TOOL_CALL:
                item, held = Skipped(held[1].place, _NARRATION), None
            if isinstance(item, Found) and _may_narrate(item):
                held = layout, item
            else:
                yield layout, item
    except ValueError:
        # What came before the damage is still of use.
        yield from filter(None, [held])
        raise
    yield from filter(None, [held])


def _may_narrate(item: Found) -> bool:
    is_reply = item.is_turn and item.fields.get("speaker") == "assistant"
    return is_reply and len(item.fields["text"]) <= _LONGEST_NARRATION

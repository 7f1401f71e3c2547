"""ChatGPT's and Claude's exports. Editing a message forks a chat, so each is a tree of messages."""

import json
import re
from contextlib import suppress

from retrieval.formats.parsed import Object
from retrieval.formats.reader import paragraphs
from retrieval.formats.readers.messages import Conversation, message_text
from retrieval.formats.values import as_list, as_object, first_text, objects

# ChatGPT's mark is U+E200, its kind, arguments that each follow U+E202, and U+E201.
_WITH_WORDS = re.compile("\ue200([a-z_]*entity|url)\ue202([^\ue200\ue201]*)\ue201")
# These stand around a sentence that is cited.
_SPAN_MARKS = re.compile("[\ue203-\ue206]")
_POINTERS = re.compile(
    "( ?)(?:\ue200[a-z_]+(?:\ue202[^\ue200\ue201]*)?\ue201|【[0-9:]+†[^【】]*】)+"
)
# Stands for a tool call in the whole text of Claude's message.
_PLACEHOLDER = "```\nThis block is not supported on your current device yet.\n```"
_ARTIFACT_TOOLS = ("artifacts", "create_file")


class ChatGpt(Conversation):
    name = "ChatGPT export"

    def recognises(self, item: Object) -> bool:
        return "mapping" in item and "text" not in item

    def messages_of(self, item: Object) -> tuple[list[Object], int]:
        """What the user last saw ends at `current_node`."""
        nodes = {name: as_object(node) for name, node in as_object(item["mapping"]).items()}
        if (leaf := first_text(item, "current_node")) not in nodes:
            parents = {first_text(node, "parent") for node in nodes.values()}
            leaf = next((one for one in reversed(nodes) if one not in parents), "")
        written = {name for name, node in nodes.items() if isinstance(node.get("message"), dict)}
        kept = [name for name in _branch(nodes, leaf, "parent") if name in written]
        return [nodes[name]["message"] | {"id": name} for name in kept], len(written) - len(kept)

    def text_of(self, message: Object) -> str:
        text = _SPAN_MARKS.sub("", message_text(message))
        return _POINTERS.sub(_gap, _WITH_WORDS.sub(_words, text))


def _words(mark: re.Match[str]) -> str:
    """A name or a link's label is part of the sentence."""
    if mark[1] == "url":
        label, _, target = mark[2].partition("\ue202")
        return f"{label} ({target})" if target.startswith("http") else label
    with suppress(ValueError, IndexError, RecursionError):
        return str(as_list(json.loads(mark[2]))[1])
    return mark[2]


def _gap(marks: re.Match[str]) -> str:
    """The space before a citation goes with it, unless a word follows."""
    return "" if marks.string[marks.end() : marks.end() + 1] in " \n.,;:!?)" else marks[1]


class Claude(Conversation):
    name = "Claude export"

    def recognises(self, item: Object) -> bool:
        return "chat_messages" in item

    def messages_of(self, item: Object) -> tuple[list[Object], int]:
        """The newest branch. Older exports have no links, and only one branch."""
        messages = objects(item["chat_messages"] or item.get("messages"))
        nodes = {first_text(one, "uuid"): one for one in messages}
        parents = [first_text(one, "parent_message_uuid") for one in messages]
        if len(nodes) < len(messages) or not all(parents[1:]) or nodes.keys().isdisjoint(parents):
            return messages, 0
        if (leaf := first_text(item, "current_leaf_message_uuid")) not in nodes:
            leaf = max(reversed(nodes), key=lambda name: first_text(nodes[name], "created_at"))
        kept = [nodes[name] for name in _branch(nodes, leaf, "parent_message_uuid") if nodes[name]]
        return kept, len(messages) - len(kept)

    def text_of(self, message: Object) -> str:
        """Attachments and artifacts are joined to their message."""
        own = message_text(message).replace(_PLACEHOLDER, "")
        parts = []
        for block in objects(message.get("content")):
            if block.get("type") == "tool_use" and block.get("name") in _ARTIFACT_TOOLS:
                # An edit of an artifact has only the new passage.
                text = first_text(block.get("input"), "content", "new_str", "file_text")
                parts.append((first_text(block.get("input"), "title", "path"), text))
        for one in objects(message.get("attachments")):
            parts.append((first_text(one, "file_name"), first_text(one, "extracted_content")))
        added = (f"{name}\n{text}" for name, text in parts if text.strip() and text not in own)
        return paragraphs(own if own.strip() else "", *map(str.strip, added))


def _branch(nodes: dict[str, Object], leaf: str, parent_key: str) -> list[str]:
    """The names of the nodes from the root down to `leaf`."""
    names, left = [], nodes.copy()
    # Each node is taken out, so that a cycle ends the walk.
    while leaf in left:
        names.append(leaf)
        leaf = first_text(left.pop(leaf), parent_key)
    return names[::-1]

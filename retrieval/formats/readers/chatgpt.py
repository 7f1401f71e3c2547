"""ChatGPT's export: each conversation is a tree of messages."""

import json
import re
from contextlib import suppress

from retrieval.formats.chats import RETRACTED, message_text
from retrieval.formats.parsed import Items, Object, Skipped
from retrieval.formats.readers.messages import Conversation
from retrieval.formats.values import as_list, as_object, first_text

# A mark is U+E200, its kind, arguments that each follow U+E202, and U+E201.
_WITH_WORDS = re.compile("\ue200([a-z_]*entity|url)\ue202([^\ue200\ue201]*)\ue201")
# These stand around a sentence that is cited.
_SPAN_MARKS = re.compile("[\ue203-\ue206]")
_POINTERS = re.compile(
    "( ?)(?:\ue200[a-z_]+(?:\ue202[^\ue200\ue201]*)?\ue201|【[0-9:]+†[^【】]*】)+"
)


class ChatGpt(Conversation):
    name = "ChatGPT export"

    def recognises(self, item: Object) -> bool:
        return "mapping" in item and "text" not in item

    def read(self, place: str, item: Object) -> Items:
        messages = _current_branch(item)
        nodes = as_object(item["mapping"]).values()
        written = sum(isinstance(as_object(node).get("message"), dict) for node in nodes)
        for _ in range(written - len(messages)):
            yield Skipped(place, RETRACTED)
        yield from self.read_messages(place, item, messages)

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


def _current_branch(conversation: Object) -> list[Object]:
    """Editing a message forks the tree. What the user last saw ends at `current_node`."""
    nodes = {name: as_object(node) for name, node in as_object(conversation["mapping"]).items()}
    name = first_text(conversation, "current_node")
    if name not in nodes:
        parents = {first_text(node, "parent") for node in nodes.values()}
        name = next((one for one in reversed(nodes) if one not in parents), "")
    branch = []
    # Each node is taken out, so that a cycle ends the walk.
    while (node := nodes.pop(name, None)) is not None:
        if isinstance(node.get("message"), dict):
            branch.append(node["message"] | {"id": name})
        name = first_text(node, "parent")
    return branch[::-1]

"""Claude's export. Attachments and artifacts are joined to their message."""

from retrieval.formats.chats import RETRACTED, message_text
from retrieval.formats.parsed import Items, Object, Skipped
from retrieval.formats.readers.messages import Conversation
from retrieval.formats.values import first_text, objects, paragraphs

# Stands for a tool call in a message's whole text.
_PLACEHOLDER = "```\nThis block is not supported on your current device yet.\n```"


class Claude(Conversation):
    name = "Claude export"

    def recognises(self, item: Object) -> bool:
        return "chat_messages" in item

    def read(self, place: str, item: Object) -> Items:
        messages = objects(item["chat_messages"] or item.get("messages"))
        branch = _newest_branch(messages, first_text(item, "current_leaf_message_uuid"))
        for _ in range(len(messages) - len(branch)):
            yield Skipped(place, RETRACTED)
        yield from self.read_messages(place, item, branch)

    def text_of(self, message: Object) -> str:
        own = message_text(message).replace(_PLACEHOLDER, "")
        blocks = objects(message.get("content"))
        artifacts = [
            one.get("input")
            for one in blocks
            if one.get("type") == "tool_use" and one.get("name") in ("artifacts", "create_file")
        ]
        # An edit of an artifact has only the new passage.
        parts = [
            (first_text(one, "title", "path"), first_text(one, "content", "new_str", "file_text"))
            for one in artifacts
        ]
        parts += [
            (first_text(one, "file_name"), first_text(one, "extracted_content"))
            for one in objects(message.get("attachments"))
        ]
        return paragraphs(
            own if own.strip() else "",
            *(
                f"{name}\n{text}".strip()
                for name, text in parts
                if text.strip() and text not in own
            ),
        )


def _newest_branch(messages: list[Object], leaf: str) -> list[Object]:
    """Editing a message forks the chat. Older exports have no links, and only one branch."""
    nodes = {first_text(one, "uuid"): one for one in messages}
    parents = [first_text(one, "parent_message_uuid") for one in messages]
    if len(nodes) < len(messages) or not all(parents[1:]) or nodes.keys().isdisjoint(parents):
        return messages
    if leaf not in nodes:
        leaf = max(reversed(nodes), key=lambda name: first_text(nodes[name], "created_at"))
    branch = []
    # Each is taken out, so that a cycle ends the walk.
    while node := nodes.pop(leaf, None):
        branch.append(node)
        leaf = first_text(node, "parent_message_uuid")
    return branch[::-1]

"""Claude's export. Attachments and artifacts are joined to their message."""

from retrieval.formats.chats import message_text
from retrieval.formats.parsed import Items, Object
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
        return self.read_messages(place, item, messages)

    def text_of(self, message: Object) -> str:
        own = message_text(message).replace(_PLACEHOLDER, "")
        blocks = objects(message.get("content"))
        artifacts = [
            one.get("input")
            for one in blocks
            if (one.get("type"), one.get("name")) == ("tool_use", "artifacts")
        ]
        # An edit of an artifact has only the new passage.
        parts = [(first_text(a, "title"), first_text(a, "content", "new_str")) for a in artifacts]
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

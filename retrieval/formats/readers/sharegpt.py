"""ShareGPT: conversations of {"from", "value"}, without times."""

from collections import Counter

from retrieval.formats.chats import NOT_SPOKEN, SILENT_ROLES, Chat, speaker_of, text_blocks
from retrieval.formats.parsed import Items, Object, Skipped
from retrieval.formats.reader import File, Reader
from retrieval.formats.values import (
    as_name,
    as_object,
    fingerprint,
    first_text,
    objects,
    paragraphs,
)
from retrieval.formats.wrappers import are_turns, has_own_text

_SILENT = (*SILENT_ROLES, "function_call", "function_response", "observation")
_ASSISTANTS = ("chatgpt", "bard", "bing", "model")


class ShareGpt(Reader):
    name = "ShareGPT"

    def __init__(self, file: File) -> None:
        super().__init__(file)
        self._openings: Counter[str] = Counter()

    def recognises(self, item: Object) -> bool:
        return are_turns(_turns(item)) and not has_own_text(item)

    def read(self, place: str, item: Object) -> Items:
        # In a data set of preferences, the better answer stands apart.
        chosen = as_object(item.get("chosen"))
        turns = objects(_turns(item)) + [chosen] * bool(chosen)
        said = [
            (first_text(one, "from").strip(), paragraphs(*text_blocks(one.get("value"))))
            for one in turns
        ]
        spoken = [turn for turn in said if turn[0] not in _SILENT]
        # Ids repeat between data sets, and conversations may begin alike.
        own_id = as_name(item.get("id"))
        self._openings[opening := fingerprint([own_id, spoken[: 1 if own_id else 2]])] += 1
        chat = Chat(self.file.times, f"sharegpt:{opening}-{self._openings[opening]}", unnamed=place)
        for number, (role, text) in enumerate(said, 1):
            own_place = f"{place}, message {number}"
            if role in _SILENT:
                yield Skipped(own_place, NOT_SPOKEN)
            else:
                speaker = "assistant" if role in _ASSISTANTS else speaker_of(role)
                yield chat.message(own_place, speaker, text, conversation=own_id)


def _turns(item: Object) -> object:
    """The first exports called them "items"."""
    return item.get("conversations") or item.get("items")

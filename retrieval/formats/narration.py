"""Leave out what a coding agent says only to announce its next tool call."""

from collections.abc import Iterator

from retrieval.formats.parsed import Found, Skipped

TOOL_CALL = "a tool call"
_NARRATION = "an agent's remark before a tool call"
_LONGEST = 250
"""A longer remark usually says what was found or decided."""

_Items = Iterator[tuple[str, Found | Skipped]]


def without_narration(items: _Items) -> _Items:
    """A reply is held back until the next item shows whether a tool call follows it."""
    held: tuple[str, Found] | None = None
    try:
        for layout, item in items:
            if held and isinstance(item, Found):
                yield held
                held = None
            elif held and isinstance(item, Skipped) and item.reason == TOOL_CALL:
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
    return is_reply and len(item.fields["text"]) <= _LONGEST

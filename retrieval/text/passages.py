"""Cut a long text into passages that an embedder can read to the end."""

import math
import re

Span = tuple[int, int]

PASSAGE_BYTES = 800
"""Upper bound on a passage. UTF-8 bytes follow token counts across scripts; characters do not."""

# Best first: a paragraph, a line or sentence, a clause, a word.
_BREAKS = (
    re.compile(r"\n\s*\n"),
    re.compile(r"\n|[.!?][\"'”’)]?\s|[。！？]"),
    re.compile(r"[,;:]\s|[，；、]"),
    re.compile(r"\s"),
)


def split_passages(text: str) -> list[Span]:
    """Character spans of about equal size that cover `text`, in order and without overlap."""
    spans: list[Span] = []
    start, remaining = 0, len(text.encode())
    while remaining > PASSAGE_BYTES:
        window = text[start : start + PASSAGE_BYTES].encode()[:PASSAGE_BYTES]
        # Aim at an even share, so that the last passage is not a scrap without context.
        share = remaining / math.ceil(remaining / PASSAGE_BYTES)
        head = window.decode(errors="ignore")
        length = _best_break(head, round(len(head) * share / PASSAGE_BYTES))
        spans.append((start, start + length))
        remaining -= len(head[:length].encode())
        start += length
    return [*spans, (start, len(text))]


def _best_break(head: str, target: int) -> int:
    for pattern in _BREAKS:
        ends = [found.end() for found in pattern.finditer(head, target * 2 // 3)]
        if ends:
            return min(ends, key=lambda end: abs(end - target))
    return target


def with_speaker(text: str, speaker: str | None) -> str:
    """The form in which a memory or passage is embedded and indexed."""
    return f"{speaker}: {text}" if speaker else text

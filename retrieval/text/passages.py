"""Cut a long text into passages that an embedder can read to the end."""

import math

from retrieval.system.lazy import lazy_pattern

Span = tuple[int, int]

PASSAGE_BYTES = 800
"""Upper bound on a passage. UTF-8 bytes follow token counts across scripts; characters do not."""

# A reply keeps to one subject. In a whole document, one sentence may be all there is on its own,
# and a long passage would drown it.
_DOCUMENT_BYTES = 10_000
_DOCUMENT_PASSAGE_BYTES = 300

# Best first: a paragraph, a line or sentence, a clause, a word.
_BREAKS = (
    lazy_pattern(r"\n\s*\n"),
    lazy_pattern(r"\n|[.!?][\"'”’)]?\s|[。！？]"),
    lazy_pattern(r"[,;:]\s|[，；、]"),
    lazy_pattern(r"\s"),
)


def split_passages(text: str) -> list[Span]:
    """Character spans of about equal size that cover `text`, in order and without overlap."""
    spans: list[Span] = []
    start, remaining = 0, len(text.encode())
    limit = _DOCUMENT_PASSAGE_BYTES if remaining > _DOCUMENT_BYTES else PASSAGE_BYTES
    while remaining > limit:
        window = text[start : start + limit].encode()[:limit]
        # Aim at an even share, so that the last passage is not a scrap without context.
        share = remaining / math.ceil(remaining / limit)
        head = window.decode(errors="ignore")
        length = _best_break(head, round(len(head) * share / limit))
        spans.append((start, start + length))
        remaining -= len(head[:length].encode())
        start += length
    return [*spans, (start, len(text))]


def _best_break(head: str, target: int) -> int:
    for pattern in _BREAKS:
        if ends := [found.end() for found in pattern.finditer(head, target * 2 // 3)]:
            return min(ends, key=lambda end: abs(end - target))
    return target


def with_speaker(text: str, speaker: str | None) -> str:
    """The form in which a memory or passage is embedded and indexed."""
    return f"{speaker}: {text}" if speaker else text

"""What an import did."""

from dataclasses import dataclass, field

from retrieval.formats.parsed import UNREAD

_EXAMPLES = 5
_REASONS = 100


@dataclass
class ImportSummary:
    """Counts of memories, except `formats`, which counts files.

    `unchanged` includes those that the user has deleted or corrected. `removed` counts those of
    emptied notes and, with `sync`, of files that have gone; without it, `gone` counts the latter.
    `undated` counts those that have no time. `skipped` counts by reason what was left out, and
    `warnings` what was imported but needs a look. `examples` has the first places of each reason.
    """

    added: int = 0
    replaced: int = 0
    unchanged: int = 0
    removed: int = 0
    gone: int = 0
    undated: int = 0
    scopes: dict[str, int] = field(default_factory=dict)
    formats: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, int] = field(default_factory=dict)
    examples: dict[str, list[str]] = field(default_factory=dict)
    warnings: dict[str, int] = field(default_factory=dict)


def tally(counts: dict[str, int], name: str) -> None:
    counts[name] = counts.get(name, 0) + 1


def note(
    summary: ImportSummary, place: str, reason: str, detail: str, *, is_warning: bool = False
) -> None:
    """Count an item that was skipped, or with `is_warning` one that was imported."""
    counts = summary.warnings if is_warning else summary.skipped
    if is_warning and reason == UNREAD:
        reason = f"{UNREAD} (its memory is in)"
    if reason not in counts and len(counts) >= _REASONS:
        reason, detail = "other", f"{reason} {detail}"
    tally(counts, reason)
    if len(places := summary.examples.setdefault(reason, [])) < _EXAMPLES:
        places.append(f"{place}: {detail}" if detail else place)

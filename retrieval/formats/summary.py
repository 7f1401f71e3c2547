"""What an import did."""

from dataclasses import dataclass, field

_EXAMPLES = 5
_REASONS = 100


@dataclass
class ImportSummary:
    """Counts of memories, except `formats`, which counts files.

    `undated` counts those that have no time. `skipped` counts by reason what was left out,
    and `examples` has the first places of each.
    """

    added: int = 0
    replaced: int = 0
    unchanged: int = 0
    undated: int = 0
    scopes: dict[str, int] = field(default_factory=dict)
    formats: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, int] = field(default_factory=dict)
    examples: dict[str, list[str]] = field(default_factory=dict)


def tally(counts: dict[str, int], name: str, count: int = 1) -> None:
    counts[name] = counts.get(name, 0) + count


def note_skip(summary: ImportSummary, place: str, reason: str, detail: str) -> None:
    if reason not in summary.skipped and len(summary.skipped) >= _REASONS:
        reason, detail = "other", f"{reason} {detail}"
    tally(summary.skipped, reason)
    if len(places := summary.examples.setdefault(reason, [])) < _EXAMPLES:
        places.append(f"{place}: {detail}" if detail else place)

"""Read weights of version 1, which memsift 0.1.0 wrote for another set of signals.

Their numbers mean nothing to today's signals. What carries over is how far each was moved from
0.1.0's own value, which weights-1.json keeps.
"""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

# Each signal, with those of version 1 that it took over. Any other old weight has no effect.
_SUCCESSORS = {
    "keywords": ("keywords", "rare_term"),
    "keywords_alone": ("keywords_alone",),
    "meaning": ("meaning", "meaning_on_self"),
    "tokens": ("keywords", "meaning"),
    "commonplace": ("commonplace",),
    "nearby": ("nearby_keywords", "nearby_meaning", "answers_keywords", "answers_meaning"),
    "same_day": ("same_day_match", "same_day_keywords"),
    "named_speaker": ("named_speaker", "named_speaker_on_self"),
    "assistant_wanted": ("assistant_asked", "assistant_unasked"),
    "in_period": ("in_period", "in_short_period"),
    "order_asked": ("first_asked", "latest_asked"),
    "outdated": ("outdated",),
    "kind_asked": ("type_asked", "estimated_type_asked", "time_asked"),
    "statement": ("asks",),
    "passages": ("passages",),
}
# These kept the scale of an old signal, and are near 0. A change to the old one is added as it is.
_SAME_SCALE = {
    "recency": "recency",
    "importance": "importance",
    "by_assistant": "assistant_unasked",
}

_Section = Mapping[str, float]


@cache
def old_defaults() -> Any:
    return json.loads(Path(__file__).with_name("weights-1.json").read_text("utf-8"))


def carry_over(
    old_signals: _Section, old_relevance: _Section, signals: _Section, relevance: _Section
) -> tuple[_Section, _Section]:
    """Today's `signals` and `relevance`, changed in the way that the old ones had been."""
    usual, changed = old_defaults()["signals"], dict(signals)
    for name, parts in _SUCCESSORS.items():
        along = sum(old_signals[one] * (1 if usual[one] > 0 else -1) for one in parts)
        changed[name] *= along / sum(abs(usual[one]) for one in parts)
    for name, old in _SAME_SCALE.items():
        changed[name] += old_signals[old] - usual[old]
    if old_relevance == old_defaults()["relevance"]:
        return changed, relevance
    # The old clues are all still there, so a threshold that was tuned keeps its meaning.
    return changed, {**dict.fromkeys(relevance, 0.0), **old_relevance}

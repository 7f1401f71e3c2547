"""What a model reads: one text for the query, and one for each member of the pool."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_TOKENS = 192
DIVIDER = "|"
"""In the form `conversation`, it parts each side's main text from what was said before it."""
TOKEN_TYPES = 12
BERT_INPUTS = ("input_ids", "token_type_ids", "attention_mask")

# In characters. The model's time grows with the length of what it reads.
_TURN, _EARLIER, _PASSAGE, _PREVIOUS = 300, 80, 360, 80
_EARLIER_MESSAGES = 2
_PREVIOUS_IN_CONTEXT = 120
# Far more than MAX_TOKENS can hold; it only spares tokenising a whole book.
_MAX_CHARACTERS = 40 * MAX_TOKENS
_LEADERS = 4
_AGES = ("newest", "newer", "middle", "older", "oldest")

Integers = NDArray[np.int64]


class Asked(NamedTuple):
    turn: str
    earlier: Sequence[str]
    """The messages before the turn, newest first."""
    mode: str
    """The search's."""


class Candidate(NamedTuple):
    """A member of the pool."""

    id: str
    text: str
    score: float
    """The first stage's."""
    passage: str
    speaker: str | None = None
    previous: str | None = None
    """The turn before it in its session."""
    timestamp: int | None = None


def model_input(form: str, asked: Asked, pool: Sequence[Candidate]) -> tuple[str, list[str]]:
    """`form` is a recipe's `text`."""
    if form == "conversation":
        leaders = [one.timestamp for one in pool[:_LEADERS] if one.timestamp is not None]
        return _conversation(asked), [_memory(one, leaders) for one in pool]
    return asked.turn[:_MAX_CHARACTERS], [_plain(form, one)[:_MAX_CHARACTERS] for one in pool]


def _plain(form: str, candidate: Candidate) -> str:
    if form == "text":
        return candidate.text
    if form == "context" and candidate.previous:
        # Last, so that it is what a cut at MAX_TOKENS loses.
        return f"{_spoken(candidate)} | {candidate.previous[-_PREVIOUS_IN_CONTEXT:]}"
    return _spoken(candidate)


def _spoken(candidate: Candidate) -> str:
    return f"{candidate.speaker}: {candidate.passage}" if candidate.speaker else candidate.passage


def _conversation(asked: Asked) -> str:
    # The default mode has already weighed names and words, so there is less for the model to add.
    first_stage = "full" if asked.mode == "memory" else "plain"
    earlier = " ".join(one[:_EARLIER] for one in asked.earlier[:_EARLIER_MESSAGES])
    return _divided(f"{first_stage} {asked.turn[:_TURN]}", earlier)


def _memory(candidate: Candidate, leaders: Sequence[int]) -> str:
    """Its first word says how many of the best matches are newer, and so may have replaced it."""
    own = candidate.timestamp
    age = "unknown" if own is None else _AGES[sum(other > own for other in leaders)]
    previous = (candidate.previous or "")[-_PREVIOUS:]
    return _divided(f"{age} {_spoken(candidate)[:_PASSAGE]}", previous)


def _divided(main: str, before: str) -> str:
    """Users' text must not pass for the divider, nor for a special token such as [SEP]."""
    return f" {DIVIDER} ".join(
        one.replace(DIVIDER, " ").replace("[", "[ ") for one in (main, before)
    )


def token_types(ids: Integers, sides: Integers, mask: Integers, divider: int) -> Integers:
    """For a padded batch in the form `conversation`. `sides` are BERT's own two token types.

    A type also says whether a token is past its side's divider, and where the other side has the
    same token. A model this small cannot work out such matches for itself.
    """
    dividers = ids == divider
    is_text = sides == 1
    is_past = np.where(is_text, (dividers & is_text).cumsum(1), dividers.cumsum(1)) > 0
    rows = np.arange(len(ids))[:, None]
    # For each pair, side and token: 2 if it is in the main text, 1 if only before it, else 0.
    holds = np.zeros((len(ids), 2, ids.max() + 1), np.int8)
    for level, where in enumerate((is_past, ~is_past), 1):
        row, place = np.nonzero(where & (mask == 1))
        holds[row, sides[row, place], ids[row, place]] = level
    match = holds[rows, 1 - sides, ids]
    types: Integers = sides + 2 * is_past + 4 * match
    return types

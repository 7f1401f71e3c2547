"""Every number that decides what reaches a prompt. docs/agents.md has what they achieve.

They all lean one way: a model can ignore a useless line, but cannot guess a missing one.
"""

ON_TOPIC = 0.28
"""If no hit has this relevance, the turn is about nothing that is remembered."""
WORTH_A_LINE = 0.1
"""The relevance that a hit needs if it is not among the `SURE_HITS`."""
SAME_SUBJECT = 0.5
"""The relevance that a later memory needs to a hit, to be shown as what may have replaced it."""
SAME_MEANING = 0.45
"""The same in a store with vectors, where it is judged without the words that the two share."""
WORTH_A_HINT = 0.3
"""The relevance that a memory needs to a new one, to be among the hints of `remember`."""
EVENT_WEIGHT = 0.85
"""Among the hints, an event's nearness counts for so much of a state's."""

SURE_HITS = 5
"""These are shown whatever their relevance, and long ones are cut so that all fit."""
LIKELY_HITS = 10
"""These come before all later versions but those of the best hit."""
MOST_HITS = 20
FOLLOWED_HITS = 3
"""For so many of the best hits, later memories on the same subject are looked for."""
LATER_VERSIONS = 2

PINS_SHARE = 0.5
"""How much of the budget pins may take while hits need the rest."""
LARGEST_SHARE = 0.5
"""A memory that would take more of the budget shows only its passage, unless it is alone."""

SHORT_TURN_CHARACTERS = 40
"""A turn this short makes little sense without the one before it."""
USEFUL_WORDS = 30
"""A memory is not cut to fewer words, unless the prompt would otherwise be empty."""
LEAST_WORDS = 4

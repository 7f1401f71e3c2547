"""Find the times that a text names. A language is a module with a `read(text, now)`."""

from datetime import datetime

from retrieval.text.dates import chinese, english
from retrieval.text.dates.periods import Mention


def find_times(text: str, now: datetime) -> list[Mention]:
    """The periods that `text` names, in its order. `now` and the periods are naive local times."""
    found = english.read(text, now) + chinese.read(text, now)
    return sorted(found, key=lambda mention: mention.at)

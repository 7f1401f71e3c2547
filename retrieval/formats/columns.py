"""Which column or key holds which field."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from retrieval.core.validation import suggest

Aliases = Mapping[str, tuple[str, ...]]
"""For each field, the other names that it goes by, best first. The first field is required."""


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    """So that "Created At", "created_at" and "createdAt" are one name."""
    return re.sub(r"[\W_]+", "", name.casefold())


def match_columns(
    names: Iterable[str], aliases: Aliases, chosen: Mapping[str, str]
) -> dict[str, str]:
    """From field to name. What the user has `chosen` goes first, and no name serves twice."""
    free: dict[str, str] = {}
    for name in names:
        if plain(name) not in free or name in aliases:
            free[plain(name)] = name
    matched = {
        field: free.pop(plain(name)) for field, name in chosen.items() if plain(name) in free
    }
    for field, others in aliases.items():
        if field not in chosen:
            for name in map(plain, (field, *others)):
                if name in free:
                    matched[field] = free.pop(name)
                    break
    return matched


def check_choice(chosen: Mapping[str, str], aliases: Aliases) -> None:
    for field, name in chosen.items():
        if field not in aliases:
            raise ValueError(f"A column cannot be mapped to {field!r}. {suggest(field, aliases)}")
        if not isinstance(name, str):
            raise TypeError(f"The column of {field} must be given by its name, not as {name!r}.")
    if len(set(map(plain, chosen.values()))) < len(chosen):
        raise ValueError("One column cannot be mapped to two fields.")

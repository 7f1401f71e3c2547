"""Store what an agent's transcript holds, in the scope of the project in which it began."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from retrieval.client.client import Client
from retrieval.coding.places import project_scope
from retrieval.core.memory import Memory
from retrieval.formats.input_files import file_on_disk
from retrieval.formats.layouts import read_memories
from retrieval.formats.parsed import Found, Options
from retrieval.text.secrets import masked
from retrieval.write.transcripts import MAX_MESSAGES, read_transcript

if TYPE_CHECKING:
    from retrieval.agent import MemoryApi


def store_transcript(api: "MemoryApi", path: Path, folder: str = "") -> tuple[str, int] | None:
    """The scope, and how many turns were new. None if it has no turn, or no known project.

    folder: the project, if the transcript does not name one.
    """
    turns = _turns(path)
    first = next(turns, None)
    if not (first and (folder := first.fields.get("metadata", {}).get("project") or folder)):
        return None
    scope = project_scope(folder)
    if not isinstance(api, Client):
        from retrieval.formats import import_file

        # Unlike `observe`, an import also knows a turn by its event's id, in whatever session.
        return scope, import_file(api, path, scope=scope).added
    last = [one.fields for one in (first, *turns)][-MAX_MESSAGES:]
    said = [{"role": o["speaker"], "content": o["text"], "timestamp": o["timestamp"]} for o in last]
    if first.parent:
        said = _after_copies(said, api.new_turns(said, session=first.parent, scope=scope))
    return scope, len(api.observe(said, session=last[-1]["session"], scope=scope))


def _after_copies(said: list[dict[str, Any]], new: list[Memory]) -> list[dict[str, Any]]:
    """A fork's own turns, which begin with the first of those that are `new` to its parent."""
    turns, unplaced = read_transcript(said), [masked(one.text) for one in new]
    start = len(turns)
    # From the end, because a new turn may repeat the words of a copied one.
    while unplaced and start:
        start -= 1
        if masked(turns[start].text) == unplaced[-1]:
            unplaced.pop()
    return [one.message for one in turns[start:]]


def is_fork(path: Path) -> bool:
    """A fork must be stored after the session whose turns it repeats."""
    with suppress(ValueError):
        return any(one.parent for one in islice(_turns(path), 1))
    return False


def _turns(path: Path) -> Iterator[Found]:
    found = (one for _, one in read_memories(file_on_disk(path), Options()))
    return (one for one in found if isinstance(one, Found) and one.is_turn)

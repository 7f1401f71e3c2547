"""The knowledge graph of MCP's reference memory server: entities and their relations."""

import re

from retrieval.formats.parsed import Found, Items, Object, Skipped
from retrieval.formats.reader import Reader
from retrieval.formats.values import as_list, fingerprint, first_object, first_text, objects


class McpMemory(Reader):
    name = "MCP memory"

    def recognises(self, item: Object) -> bool:
        is_graph = _is_entity(first_object(item.get("entities")))
        return (is_graph or _is_entity(item) or _is_relation(item)) and "text" not in item

    def read(self, place: str, item: Object) -> Items:
        # The file has a line for each. The server's read_graph tool gives them in two lists.
        for one in objects(item.get("entities")) + objects(item.get("relations")) or [item]:
            if _is_entity(one):
                yield from _entity(place, one)
            elif _is_relation(one):
                relation = re.sub("_|(?<=[a-z])(?=[A-Z])", " ", one["relationType"]).lower()
                about = {key: one[key] for key in ("from", "to", "relationType")}
                yield _memory(place, f"{one['from']} {relation} {one['to']}", about)
            else:
                yield Skipped(place, "neither an entity nor a relation")


def _is_entity(item: Object) -> bool:
    is_marked = item.get("type") == "entity" or "observations" in item
    return is_marked and "entityType" in item and bool(first_text(item, "name"))


def _is_relation(item: Object) -> bool:
    return all(first_text(item, key) for key in ("from", "to", "relationType"))


def _entity(place: str, entity: Object) -> Items:
    """An observation does not name its entity, so the name is put before it."""
    name, kind = entity["name"], first_text(entity, "entityType")
    about = {"entity": name, "entityType": kind}
    if not (observations := as_list(entity.get("observations"))):
        yield _memory(place, f"{name} ({kind})" if kind else name, about)
    for one in observations:
        text = one if isinstance(one, str) else first_text(one, "content", "text")
        yield (
            _memory(place, f"{name}: {text}", about) if text.strip() else Skipped(place, "no text")
        )


def _memory(place: str, text: str, about: Object) -> Found:
    return Found(
        place, {"id": f"mcp:{fingerprint(text)}", "text": text, "metadata": about}, (), "words"
    )

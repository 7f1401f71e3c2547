"""What other programs remember: mem0's memories, MCP's knowledge graph and Google Keep's notes."""

import re
from contextlib import suppress

from retrieval.formats.columns import plain
from retrieval.formats.input_files import InputFile
from retrieval.formats.parsed import Found, Items, Object, Skipped
from retrieval.formats.reader import Reader, fingerprint, paragraphs
from retrieval.formats.records import raw_fields, read_record
from retrieval.formats.values import as_list, as_name, first_object, first_text, objects

_KEEP_TIMES = ("createdTimestampUsec", "userEditedTimestampUsec")


class Mem0(Reader):
    """The memories of mem0 and OpenMemory, as JSON or as a table."""

    name = "mem0"

    def recognises(self, item: Object) -> bool:
        return "memory" in item or ("content" in item and "state" in item)

    def read(self, place: str, item: Object) -> Items:
        if item.get("state") == "deleted":
            yield Skipped(place, "deleted at its source")
            return
        columns, scope = self.file.options.columns, None
        fields, rest = raw_fields(item, columns)
        if "scope" not in fields and rest.get("user_id") is not None:
            item = {"scope" if key == "user_id" else key: one for key, one in item.items()}
            columns = {field: name for field, name in columns.items() if field != "scope"}
        # Without an id, a row is known by its time, and another time would store it twice.
        if as_name(fields.get("id")) and "timestamp" not in columns:
            item = self._rewrite_time(place, item, fields.get("timestamp")) | item
        found = read_record(place, item, columns, self.file.times)
        # User 7 is not agent 7, so the scope of an agent or a run says which it is.
        for kind in ("run", "agent"):
            if name := as_name(item.get(f"{kind}_id")):
                scope = f"{kind}:{name}"
        if isinstance(found, Found) and found.fields.get("scope") is None:
            found.fields["scope"] = scope
        yield found

    def _rewrite_time(self, place: str, item: Object, created: object) -> Object:
        """A rewritten fact holds from then on. The time of its creation goes into the metadata."""
        updated = next((one for key, one in item.items() if plain(key) == "updatedat"), None)
        # OpenMemory also sets that time when it pauses or archives a fact.
        if updated == created or item.get("state") in ("paused", "archived"):
            return {}
        return {"timestamp": updated} if self.file.times.read_or_none(updated, place) else {}


class McpMemory(Reader):
    """The knowledge graph of MCP's reference memory server: entities and their relations."""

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
        said = f"{name}: {text}"
        yield _memory(place, said, about) if text.strip() else Skipped(place, "no text")


def _memory(place: str, text: str, about: Object) -> Found:
    fields = {"id": f"mcp:{fingerprint(text)}", "text": text, "metadata": about}
    return Found(place, fields, identity="words")


class Keep(Reader):
    """From Takeout: a JSON file for each note."""

    name = "Google Keep"

    @staticmethod
    def is_companion(source: InputFile) -> bool:
        """The folder's name depends on the language, so the notes beside the file decide."""
        if source.path.name == "Labels.txt":
            for other in source.files_in(source.path.parent).values():
                if other.suffix == ".json":
                    with suppress(ValueError):
                        if "TimestampUsec" in other.head():
                            return True
        return False

    def recognises(self, item: Object) -> bool:
        return not item.keys().isdisjoint(_KEEP_TIMES) and "text" not in item

    def read(self, place: str, item: Object) -> Items:
        if item.get("isTrashed"):
            yield Skipped(place, "deleted at its source")
            return
        title, body = first_text(item, "title"), first_text(item, "textContent")
        entries = [
            f"- [{'x' if one.get('isChecked') else ' '}] {text}"
            for one in objects(item.get("listContent"))
            if (text := first_text(one, "text"))
        ]
        links = [
            f"{first_text(one, 'title')} {url}".strip()
            for one in objects(item.get("annotations"))
            if (url := first_text(one, "url")) and url not in body
        ]
        # Older exports have only the time of the last edit.
        time = next(filter(None, map(item.get, _KEEP_TIMES)), None)
        labels = (first_text(one, "name") for one in objects(item.get("labels")))
        about = {"title": title, "archived": item.get("isArchived"), "pinned": item.get("isPinned")}
        row = {
            # A note has no id. These stay the same when its body is edited.
            "id": f"keep:{fingerprint([item.get(_KEEP_TIMES[0]), self.file.source.path.name])}",
            "text": paragraphs(title, body, "\n".join(entries), "\n".join(links)),
            "timestamp": time,
            "tags": list(filter(None, labels)),
            "metadata": {name: value for name, value in about.items() if value},
        }
        found = read_record(place, row, {"tags": "tags"}, self.file.times)
        yield found._replace(identity="unique") if isinstance(found, Found) else found

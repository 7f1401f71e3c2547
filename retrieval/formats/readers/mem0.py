"""The memories of mem0 and OpenMemory, as JSON or as a table."""

from retrieval.formats.columns import plain
from retrieval.formats.parsed import Found, Items, Object, Skipped
from retrieval.formats.reader import Reader
from retrieval.formats.records import raw_fields, read_record
from retrieval.formats.values import as_name


class Mem0(Reader):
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

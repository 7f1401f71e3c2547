"""Google Keep, from Takeout: a JSON file for each note."""

from contextlib import suppress

from retrieval.formats.input_files import InputFile
from retrieval.formats.parsed import Found, Items, Object, Skipped
from retrieval.formats.reader import Reader
from retrieval.formats.records import read_record
from retrieval.formats.values import fingerprint, first_text, objects, paragraphs

_TIMES = ("createdTimestampUsec", "userEditedTimestampUsec")


class Keep(Reader):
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
        return not item.keys().isdisjoint(_TIMES) and "text" not in item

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
        time = next(filter(None, map(item.get, _TIMES)), None)
        about = {"title": title, "archived": item.get("isArchived"), "pinned": item.get("isPinned")}
        row = {
            # A note has no id. These stay the same when its body is edited.
            "id": f"keep:{fingerprint([item.get(_TIMES[0]), self.file.source.path.name])}",
            "text": paragraphs(title, body, "\n".join(entries), "\n".join(links)),
            "timestamp": time,
            "tags": [
                name for one in objects(item.get("labels")) if (name := first_text(one, "name"))
            ],
            "metadata": {name: value for name, value in about.items() if value},
        }
        found = read_record(place, row, {"tags": "tags"}, self.file.times)
        yield found._replace(identity="unique") if isinstance(found, Found) else found

import csv
from datetime import UTC

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ids, write_lines

from retrieval import Retriever
from retrieval.formats import export_file, import_file

TEXTS = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=12)
NAMES = (TEXTS | st.sampled_from(["null", "N/A", "[1]", "007"])).filter(str.strip)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=3,
)
TIMES = st.none() | st.datetimes(timezones=st.just(UTC)).filter(lambda one: 2 < one.year < 9997)
MEMORIES = st.fixed_dictionaries(
    {"text": NAMES, "id": NAMES, "timestamp": TIMES},
    optional={
        "scope": NAMES,
        "speaker": NAMES,
        "session": NAMES,
        "type": st.sampled_from(["episodic", "unknown"]),
        "importance": st.floats(0, 1),
        "metadata": st.dictionaries(TEXTS | st.sampled_from(["text", "type"]), VALUES, max_size=2),
        "expires_at": TIMES,
    },
)


def everything(store):
    return [memory for scope in store.scopes() for memory in store.memories(scope=scope)]


def round_trip(store, path):
    assert export_file(store, path) == len(everything(store))
    copy = Retriever(embedder=False, timezone="Asia/Tokyo")
    assert import_file(copy, path).skipped == {}
    return copy


@given(st.lists(MEMORIES, min_size=1, max_size=4, unique_by=lambda one: one["id"]))
def test_json_lines_import_back_without_loss(tmp_path, memories):
    store = Retriever(memories, embedder=False)
    assert everything(round_trip(store, tmp_path / "out.jsonl")) == everything(store)


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_links_and_history_survive(tmp_path, name):
    store = Retriever(embedder=False)
    used = {"id": "used", "text": "day", "access_count": 3, "last_accessed": "2026-01-01T00:00Z"}
    import_file(store, write_lines(tmp_path / "in.jsonl", [used]))
    for at, name_ in enumerate(["new", "old", "older", "orphan", "never"], 1):
        store.add(f"day {name_}", id=name_, timestamp=f"2026-01-{10 - at:02}", metadata={"n": at})
    store.update("new", supersedes="old", derived_from=["older"])
    store.update("old", supersedes="older")
    store.delete(store.add("gone", supersedes="orphan", timestamp="2026-02-01"))
    store.delete(store.add("gone", supersedes="never", timestamp=None))
    copy = round_trip(store, tmp_path / name)
    assert everything(copy) == everything(store) and copy.get("used").access_count == 3
    for as_of in (None, "2026-01-08", "2026-01-20"):
        assert ids(copy.search("day", as_of=as_of)) == ids(store.search("day", as_of=as_of))
    assert import_file(copy, tmp_path / name).unchanged == 6


def test_no_csv_cell_is_a_formula(tmp_path):
    risky = ["=1+1", "+1", "-1 is cold", "@cmd", "'=quoted", "＝1"]
    store = Retriever([{"text": one, "id": one, "speaker": one} for one in risky], embedder=False)
    assert everything(round_trip(store, tmp_path / "out.csv")) == everything(store)
    store.add_many(["\t=1", "  =1"])
    export_file(store, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert "'=1+1" in cells and not any(cell.lstrip().startswith(tuple("=+-@＝")) for cell in cells)


def test_an_export_never_replaces_the_store_or_leaves_half_a_file(tmp_path):
    store = Retriever(["a note"], store=tmp_path / "m.db", embedder=False)
    for name in ("m.db", "m.db-wal"):
        with pytest.raises(ValueError, match="the store itself"):
            export_file(store, tmp_path / name)
    (tmp_path / "out").write_text("earlier")
    with pytest.raises(ValueError, match="blank"):
        export_file(store, tmp_path / "out", scope="")
    assert ((tmp_path / "out").read_text(), list(tmp_path.glob("*.part"))) == ("earlier", [])

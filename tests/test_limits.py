import gzip
import io
import json
import re
import sys
import zipfile

import pytest
from support import run_python, texts

from retrieval import Retriever
from retrieval.formats import archives, json_stream


def nested(depth, wrap):
    value = {"text": "x"}
    for _ in range(depth):
        value = wrap(value)
    return value


@pytest.mark.parametrize(
    ("call", "limit"),
    [
        (lambda store, n: store.add("x" * n), 10_000_000),
        (lambda store, n: store.add("x", id="x" * n), 512),
        (lambda store, n: store.add("x", metadata={"k": "x" * (n - len('{"k":""}'))}), 1_000_000),
        (lambda store, n: store.add("x", metadata=nested(n - 1, lambda inner: {"k": inner})), 32),
        (lambda store, n: store.search("x" * n), 200_000),
        (lambda store, n: store.search("x", n), 10_000),
        (lambda store, n: store.count({"id": {"$in": ["x"] * (n - 1)}}), 100_000),
        (lambda store, n: store.count(nested(n, lambda inner: {"$and": [inner]})), 32),
    ],
)
def test_a_limit_holds_exactly_and_is_named(call, limit):
    store = Retriever(["x"], embedder=False)
    with pytest.raises(ValueError, match=f"{limit:,}"):
        call(store, limit + 1)
    assert store.count() == 1
    call(store, limit)


IMPORT_IN_2_GB = """
    import resource, sys
    resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
    from retrieval import Retriever
    from retrieval.formats import import_file
    try:
        summary = import_file(Retriever(embedder=False), sys.argv[1], dry_run=True)
        print(summary.added, "added", summary.examples)
    except ValueError as error:
        print(error)
"""
CHAT = "14/03/2025, 09:05 - Ann: hi\n14/03/2025, 09:06 - Bo: hi\n14/03/2025, 09:07 - Ann: "
LINES = '{"text": "a"}\n{"text": "b", "more": '
# One emoji makes every character of a string take four bytes.
WIDE = "\U0001f331"


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limit.")
@pytest.mark.parametrize(
    ("name", "start", "repeated", "millions", "end", "outcome"),
    [
        ("paragraph", "a\n\n", "a few words\n", 90, "", "line 3, has a paragraph .* 20,000,000"),
        ("line", WIDE, "a", 190, "", "a line of more than 20,000,000"),
        ("whatsapp", CHAT + WIDE, "a", 190, "", "a line of more than 20,000,000"),
        ("row.csv", "text,id\n", '"ab\n",', 190, "", "line 2, has a row .* 20,000,000"),
        ("string.json", f'["{WIDE}', "a", 210, '"]', "item of more than 64,000,000 characters"),
        ("line.jsonl", f'{LINES}"{WIDE}', "a", 190, '"}', "a line of more than 64,000,000"),
        ("values.jsonl", f"{LINES}[", "[[]],", 60, "0]}", "line 2, .* 5,000,000 keys and values"),
        ("note.md", WIDE, "a", 210, "", "^0 added .*a note of more than 10,000,000"),
        ("long-paragraph", f"a\n\n{WIDE}", "a few words\n", 19, "\nz", "^2 added .*10,000,000"),
        ("long.csv", f'text,id\n"{WIDE}', "some,words\n", 19, '",1\nz,2', "^1 added .*10,000,000"),
        ("picture.jsonl", '{"x": 1}\n{"messages": [{"content": "a", "picture": "', "[{,", 63,
         WIDE + '"}]}', "^1 added"),
    ],
    ids=range(11),
)  # fmt: skip
def test_an_import_stays_within_2_gb(tmp_path, name, start, repeated, millions, end, outcome):
    first, million, last = (
        gzip.compress(part.encode()) for part in (start, repeated * (10**6 // len(repeated)), end)
    )
    (path := tmp_path / f"{name}.gz").write_bytes(first + million * millions + last)
    assert re.search(outcome, run_python(IMPORT_IN_2_GB, path, OMP_NUM_THREADS="1").stdout)


@pytest.mark.parametrize("chunk", [4, 1 << 16])
@pytest.mark.parametrize("layout", ["[%s, %s]", "%s %s", "%s\n%s", '{"results": [%s]} [%s]'])
def test_the_keys_and_values_of_each_json_item_are_counted(load, monkeypatch, layout, chunk):
    def two_items(count):
        item = json.dumps({"text": 'a, [b], {"c": 1}\\', "more": [[]] * (count - 5)})
        return layout % (item, item)

    monkeypatch.setattr(json_stream, "MAX_VALUES", 100, raising=False)
    monkeypatch.setattr(json_stream, "_CHUNK", chunk)
    assert len(load(two_items(97), "f.json")[0]) == 2
    with pytest.raises(ValueError, match="more than 100 keys and values"):
        load(two_items(101), "f.json")


def test_a_conversation_that_is_read_in_steps_comes_whole(load):
    said = [f"{number} {WIDE} " + "word, " * 500 + "end" for number in range(400)]
    nodes = {
        str(at): {"parent": str(at - 1), "message": {"content": {"parts": [text]}}}
        for at, text in enumerate(said)
    }
    assert texts(load(json.dumps([{"mapping": nodes}]))[0]) == said


@pytest.mark.parametrize(
    ("limit", "packing", "cause"),
    [
        ("MAX_LISTING_BYTES", zipfile.ZIP_DEFLATED, "lists its files in over 100 bytes"),
        ("_MOST_AT_ONCE", zipfile.ZIP_BZIP2, "over 100 bytes with bzip2"),
    ],
)
def test_a_zip_that_cannot_be_read_in_steps_is_refused(load, monkeypatch, limit, packing, cause):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", packing) as archive:
        for name in "abc":
            archive.writestr(f"{name}.md", name * 101)
    assert len(load(buffer.getvalue())[0]) == 3
    monkeypatch.setattr(archives, limit, 100, raising=False)
    with pytest.raises(ValueError, match=f"{cause}.*Unpack it"):
        load(buffer.getvalue())

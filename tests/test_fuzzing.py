"""Damaged input raises only our own errors. Set FUZZ_EXAMPLES for a longer run."""

import io
import json
import os
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from retrieval.eval.datasets.native import read_questions

from rerank.checkpoint import CheckpointError, read_verified
from retrieval import Retriever
from retrieval.formats import import_file

fuzzed = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 150)))

MESSAGE = {"author": {"role": "user"}, "create_time": 1.7e9, "content": {"parts": ["hi"]}}
OBJECTS = [
    {"text": "a", "id": "1", "timestamp": "2025-03-14", "type": "semantic", "importance": 0.5},
    {
        "text": "b",
        "supersedes": "1",
        "derived_from": ["1"],
        "metadata": {"k": 1},
        "access_count": 2,
    },
    {
        "id": "c",
        "title": "t",
        "current_node": "n",
        "mapping": {"n": {"parent": None, "message": MESSAGE}},
    },
    {
        "uuid": "c",
        "chat_messages": [{"sender": "human", "content": [{"type": "text", "text": "x"}]}],
    },
    {"messages": [{"role": "user", "content": "x", "created_at": "14/03/2025"}]},
    {"role": "user", "content": "x", "superseded_at": "always", "scope": "s"},
    {"results": [{"memory": "m", "user_id": "u", "created_at": "3 March 2025", "time": "10:00"}]},
    {"question": "q", "evidence": ["1"], "now": "2025-03-14", "id": 1},
]


def zipped(name, content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


SAMPLES = {
    "f.jsonl": "\n".join(map(json.dumps, OBJECTS)).encode(),
    "f.json": json.dumps(OBJECTS, indent=1).encode(),
    "f.csv": b"Title\nText;Date;Importance;Question;Evidence\n"
    b'"a;b";14.03.25 3:30 PM +01:00;0,5;q;1|2\n',
    "f.md": b"---\ndate: March 3, 2025\ntags: [a, {b: 1}]\nid: 7\n---\n# Title\n\ntext\n",
    "f.zip": zipped("conversations.json", json.dumps(OBJECTS)),
}
PIECES = st.binary(max_size=3) | st.sampled_from(
    b'" , ; \n [ ] { } : - / . 99999999999999999999 1e999 NaN null '
    b"\\ud800 \\u0000 &a *a !!int !!binary".split(b" ")
)
EDITS = st.lists(
    st.tuples(st.integers(0, 10_000), st.integers(0, 4), PIECES), min_size=1, max_size=4
)
ODD_VALUES = st.sampled_from(
    [
        None,
        True,
        0,
        -1,
        1e300,
        10**400,
        "",
        " ",
        "\0",
        "\ud800",
        "9" * 30,
        "1/1/0000",
        [],
        [[]],
        [1],
        {},
        {"a": {}},
    ]
)


def edited(content, edits):
    for at, removed, inserted in edits:
        at %= len(content) + 1
        content = content[:at] + inserted + content[at + removed :]
    return content


def read_in_every_way(path):
    store = Retriever(embedder=False)
    with suppress(ValueError):
        read_questions(path, "default")
    try:
        summary = import_file(store, path)
    except ValueError as error:
        assert path.stem in str(error)
    else:
        assert summary.added == sum(store.count(scope=scope) for scope in store.scopes())


@pytest.mark.parametrize("name", SAMPLES)
@fuzzed
@given(EDITS)
def test_edited_files(tmp_path, name, edits):
    path = tmp_path / f"sample-{name}"
    path.write_bytes(edited(SAMPLES[name], edits))
    read_in_every_way(path)


def with_value(value, steps, odd):
    if not steps or not value or not isinstance(value, dict | list):
        return odd
    keys = list(value) if isinstance(value, dict) else range(len(value))
    copy, key = value.copy(), keys[steps[0] % len(keys)]
    copy[key] = with_value(value[key], steps[1:], odd)
    return copy


@fuzzed
@given(st.sampled_from(OBJECTS), st.lists(st.integers(0, 59), min_size=1, max_size=6), ODD_VALUES)
def test_any_value_in_any_place(tmp_path, original, steps, odd):
    (tmp_path / "sample").write_text(json.dumps([OBJECTS[0], with_value(original, steps, odd)]))
    read_in_every_way(tmp_path / "sample")


@fuzzed
@given(EDITS)
def test_edited_manifests(tmp_path, edits):
    (tmp_path / "config.json").write_bytes(b"")
    line = b"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855  config.json\n"
    (tmp_path / "SHA256SUMS").write_bytes(edited(line, edits))
    with suppress(CheckpointError):
        assert read_verified(tmp_path) == {"config.json": b""}

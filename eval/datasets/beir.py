"""BEIR's layout, as a folder or a zip: corpus.jsonl, queries.jsonl and qrels/<split>.tsv."""

import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from retrieval.eval.datasets.files import convert_all
from retrieval.eval.datasets.model import Dataset, Question

from retrieval.formats.archives import open_zip
from retrieval.formats.input_files import InputFile
from retrieval.formats.json_stream import read_json

_Folder = Path | zipfile.Path


def read_beir(path: Path, split: str, scope: str) -> Dataset:
    if path.is_dir():
        return _read(path, path.resolve().name, split, scope)
    with open_zip(path) as archive:
        corpora = [name for name in archive.namelist() if Path(name).name == "corpus.jsonl"]
        if not corpora:
            raise ValueError(f"{path} has no corpus.jsonl, so it is not in BEIR's layout.")
        if len(corpora) > 1:
            listed = ", ".join(sorted(name.removesuffix("corpus.jsonl") for name in corpora))
            raise ValueError(
                f"{path} holds {len(corpora)} data sets: {listed}. Unpack it, and give one folder."
            )
        root = zipfile.Path(archive, corpora[0].removesuffix("corpus.jsonl"))
        return _read(root, path.stem, split, scope)


def _read(root: _Folder, name: str, split: str, scope: str) -> Dataset:
    def source(*parts: str) -> InputFile:
        file = root.joinpath(*parts)
        if not file.is_file():
            raise ValueError(f"{file} is missing.")
        return InputFile(str(file), lambda: file.open("rb"))

    def document(fields: dict[str, Any], _: int) -> dict[str, Any]:
        text = f"{fields.get('title') or ''}\n{fields['text']}".strip()
        return {"scope": scope, "id": str(fields["_id"]), "text": text}

    judged = _judgements(source("qrels", f"{split}.tsv"))
    queries = dict(
        convert_all(
            read_json(source("queries.jsonl"), None), lambda q, _: (str(q["_id"]), q["text"])
        )
    )
    documents = convert_all(read_json(source("corpus.jsonl"), None), document)
    notes = []
    if unasked := judged.keys() - queries.keys():
        notes.append(f"{len(unasked)} judged query id(s) are not in queries.jsonl; left out.")
    ids = {one["id"] for one in documents}
    questions = [
        # A query may be in the corpus, under its own id. BEIR does not count that hit.
        Question(n, scope, queries[n], gains, ignored=n if n in ids else None)
        for n, gains in judged.items()
        if n in queries
    ]
    return Dataset(name, [one for one in documents if one["text"]], questions, notes)


def _judgements(source: InputFile) -> dict[str, dict[str, float]]:
    judged: dict[str, dict[str, float]] = defaultdict(dict)
    with source.text() as text:
        lines = text.read().splitlines()
    for number, line in enumerate(lines, 1):
        try:
            query, document, gain = line.split("\t")
            if float(gain) > 0:
                judged[query][document] = float(gain)
        except ValueError:
            if number > 1 and line.strip():
                raise ValueError(
                    f"{source.name}, line {number}: expected query, document, score."
                ) from None
    return judged

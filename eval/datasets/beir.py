"""BEIR's layout, as a folder or a zip: corpus.jsonl, queries.jsonl and qrels/<split>.tsv."""

import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from retrieval.eval.datasets.files import decode, read_objects
from retrieval.eval.datasets.model import Dataset, Question

_Folder = Path | zipfile.Path


def read_beir(path: Path, split: str, scope: str) -> Dataset:
    if path.is_dir():
        return _read(path, path.resolve().name, split, scope)
    try:
        with zipfile.ZipFile(path) as archive:
            corpora = [name for name in archive.namelist() if Path(name).name == "corpus.jsonl"]
            if not corpora:
                raise ValueError(f"{path} has no corpus.jsonl, so it is not in BEIR's layout.")
            root = zipfile.Path(archive, corpora[0].removesuffix("corpus.jsonl"))
            return _read(root, path.stem, split, scope)
    except zipfile.BadZipFile as error:
        raise ValueError(f"{path} is a damaged zip file: {error}.") from None


def _read(root: _Folder, name: str, split: str, scope: str) -> Dataset:
    def content(*parts: str) -> tuple[bytes, str]:
        file = root.joinpath(*parts)
        if not file.is_file():
            raise ValueError(f"{file} is missing.")
        return file.read_bytes(), str(file)

    def document(fields: dict[str, Any], _: int) -> dict[str, Any]:
        text = f"{fields.get('title') or ''}\n{fields['text']}".strip()
        return {"scope": scope, "id": str(fields["_id"]), "text": text}

    judged = _judgements(*content("qrels", f"{split}.tsv"))
    queries = dict(read_objects(*content("queries.jsonl"), lambda q, _: (str(q["_id"]), q["text"])))
    documents = read_objects(*content("corpus.jsonl"), document)
    notes = []
    if unasked := judged.keys() - queries.keys():
        notes.append(f"{len(unasked)} judged query id(s) are not in queries.jsonl; left out.")
    questions = [
        Question(n, scope, queries[n], gains) for n, gains in judged.items() if n in queries
    ]
    return Dataset(name, [one for one in documents if one["text"]], questions, notes)


def _judgements(content: bytes, name: str) -> dict[str, dict[str, float]]:
    judged: dict[str, dict[str, float]] = defaultdict(dict)
    for number, line in enumerate(decode(content, name).splitlines(), 1):
        try:
            query, document, gain = line.split("\t")
            if float(gain) > 0:
                judged[query][document] = float(gain)
        except ValueError:
            if number > 1 and line.strip():
                raise ValueError(
                    f"{name}, line {number}: expected query, document, score."
                ) from None
    return judged

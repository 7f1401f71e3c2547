"""memsift's own layout: a folder with memories.jsonl and questions.jsonl, gzipped or not."""

from pathlib import Path
from typing import Any

from retrieval.eval.datasets.files import read_objects
from retrieval.eval.datasets.model import Dataset, Question


def find_file(folder: Path, stem: str) -> Path | None:
    paths = (folder / f"{stem}{suffix}" for suffix in (".jsonl.gz", ".jsonl", ".json"))
    return next((path for path in paths if path.is_file()), None)


def read_folder(folder: Path, scope: str) -> Dataset:
    memories, questions = (find_file(folder, stem) for stem in ("memories", "questions"))
    if memories is None or questions is None:
        raise ValueError(f"{folder} needs both memories.jsonl and questions.jsonl (or .jsonl.gz).")

    def memory(fields: dict[str, Any], _: int) -> dict[str, Any]:
        own_scope = _name(fields.get("scope") or scope, "scope")
        return {
            **fields,
            "text": fields["text"],
            "id": _name(fields["id"], "id"),
            "scope": own_scope,
        }

    items = read_objects(memories.read_bytes(), str(memories), memory)
    return Dataset(folder.resolve().name, items, read_questions(questions, scope))


def read_questions(path: Path, scope: str) -> list[Question]:
    def question(fields: dict[str, Any], number: int) -> Question:
        evidence = fields["evidence"]
        if not isinstance(fields["question"], str):
            raise TypeError("question must be a string")
        listed = evidence if isinstance(evidence, list) else [evidence]
        return Question(
            _name(fields.get("id", f"q{number}"), "id"),
            _name(fields.get("scope") or scope, "scope"),
            fields["question"],
            {_name(one, "evidence"): 1.0 for one in listed},
            "" if fields.get("category") is None else str(fields["category"]),
            fields.get("now"),
        )

    return read_objects(path.read_bytes(), str(path), question)


def _name(value: object, field: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise TypeError(f"{field} must be a string or a whole number, not {value!r}")
    return str(value)

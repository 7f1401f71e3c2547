"""LoCoMo, LongMemEval and HotpotQA, in the JSON that their authors publish."""

import re
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from retrieval.eval.datasets.files import convert_all
from retrieval.eval.datasets.model import Dataset, Question

from retrieval.formats.input_files import file_on_disk
from retrieval.formats.json_stream import read_json

_Sample = tuple[list[dict[str, Any]], list[Question]]
_ADVERSARIAL = "5"


def read_published(path: Path) -> Dataset:
    if path.suffix.lower() in (".csv", ".tsv"):
        raise ValueError(f"{path} can hold questions only; give their folder, or add --store.")
    samples = convert_all(read_json(file_on_disk(path), None), _sample)
    questions = [question for _, asked in samples for question in asked]
    usable = [question for question in questions if question.evidence]
    notes = []
    if left_out := len(questions) - len(usable):
        notes.append(f"{left_out} question(s) are unanswerable or have no evidence; left out.")
    memories = [memory for stored, _ in samples for memory in stored if str(memory["text"]).strip()]
    return Dataset(path.name.partition(".")[0], memories, usable, notes)


def _sample(sample: dict[str, Any], number: int) -> _Sample:
    if "conversation" in sample:
        return _locomo(sample, str(sample.get("sample_id", number)))
    if "haystack_sessions" in sample:
        return _longmemeval(sample)
    if "supporting_facts" in sample:
        return _hotpotqa(sample)
    if "question" in sample and "evidence" in sample:
        raise ValueError("these are questions only; give their folder, or add --store")
    raise ValueError("this is not LoCoMo, LongMemEval or HotpotQA")


def _locomo(sample: dict[str, Any], scope: str) -> _Sample:
    conversation, memories = sample["conversation"], []
    sessions = [key for key in conversation if re.fullmatch(r"session_\d+", key)]
    for session in sorted(sessions, key=lambda key: int(key.rpartition("_")[2])):
        held = datetime.strptime(conversation[f"{session}_date_time"], "%I:%M %p on %d %B, %Y")
        for turn in conversation[session]:
            image = f" [image: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
            memories.append(
                {
                    "scope": scope,
                    "id": turn["dia_id"],
                    "text": turn["text"] + image,
                    "speaker": turn["speaker"],
                    "session": session,
                    "timestamp": held,
                }
            )
    now = (max(memory["timestamp"] for memory in memories) + timedelta(1)).isoformat()
    questions = []
    for number, asked in enumerate(sample["qa"]):
        # A few are written "D8:6; D9:17", "D:11:26" or "D30:05".
        named = re.findall(r"D:?(\d+):(\d+)", " ".join(asked.get("evidence", [])))
        evidence = {f"D{int(session)}:{int(turn)}": 1.0 for session, turn in named}
        category = str(asked["category"])
        question = Question(f"{scope}-q{number}", scope, asked["question"], evidence, category, now)
        questions.append(replace(question, evidence={}) if category == _ADVERSARIAL else question)
    return memories, questions


def _longmemeval(sample: dict[str, Any]) -> _Sample:
    scope, memories, evidence = str(sample["question_id"]), [], {}
    sessions = zip(sample["haystack_sessions"], sample["haystack_dates"], strict=True)
    for number, (turns, date) in enumerate(sessions):
        for position, turn in enumerate(turns):
            # Numbered here: the published session ids give the answer away.
            name = f"s{number}:{position}"
            memories.append(
                {
                    "scope": scope,
                    "id": name,
                    "text": turn["content"],
                    "speaker": turn["role"],
                    "session": f"s{number}",
                    "timestamp": _longmemeval_time(date),
                }
            )
            if turn.get("has_answer") and not scope.endswith("_abs"):
                evidence[name] = 1.0
    now = _longmemeval_time(sample["question_date"])
    return memories, [
        Question(scope, scope, str(sample["question"]), evidence, sample["question_type"], now)
    ]


def _longmemeval_time(text: str) -> str:
    """From "2023/05/20 (Sat) 02:21"."""
    return datetime.strptime(re.sub(r" \(\w+\)", "", text), "%Y/%m/%d %H:%M").isoformat()


def _hotpotqa(sample: dict[str, Any]) -> _Sample:
    scope = str(sample["_id"])
    memories = [
        {
            "scope": scope,
            "id": f"{title}#{at}",
            "text": f"{title}: {line.strip()}",
            "session": title,
        }
        for title, lines in dict(sample["context"]).items()
        for at, line in enumerate(lines)
        if line.strip()
    ]
    evidence = {f"{title}#{at}": 1.0 for title, at in sample["supporting_facts"]}
    return memories, [Question(scope, scope, sample["question"], evidence, sample.get("type", ""))]

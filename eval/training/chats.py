"""Recast chats with an assistant as chats between two named people, and ask about them.

The sets that a shipped checkpoint may learn from have few questions about who said what. These
are model-labelled: a small language model writes a question for a turn, which is its evidence.
"""

import random
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from retrieval.eval.datasets.model import Dataset, Question
from tqdm import tqdm
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from retrieval.text.terms import terms

WRITER = "google/flan-t5-base"
_PROMPT = "Dialogue:\n{0}: {1}\n\nAsk a question about {0} that this dialogue answers."
_NAMES = (
    "Ada Alice Amir Anna Ben Carla Chloe Daniel Diego Elena Eric Farah Felix George Grace Hannah "
    "Henry Ines Ivan Julia Kenji Laura Leo Lucy Marco Maya Nadia Nina Oliver Omar Paul Priya "
    "Rachel Ravi Sofia Simon Tara Victor Wendy Zoe"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_ABOUT_SELF = re.compile(r"\b(?:I|[Mm]y|[Ww]e)\b")
_TURNS_A_SCOPE = 600
_LONGEST_TURN = 400
_BATCH = 64

_Memory = dict[str, Any]


def make_chats(sources: Sequence[Dataset], questions: int, seed: int) -> Dataset:
    """Up to `questions` are written; those that name no speaker or no topic are dropped."""
    chance = random.Random(seed)
    torch.manual_seed(seed)
    memories, tellers = _recast(sources, chance)
    statements = {
        sentence: memory for memory in tellers for sentence in _statements(memory["text"])
    }
    chosen = sorted(chance.sample(list(statements), min(questions, len(statements))), key=len)
    written = _write([_PROMPT.format(statements[one]["speaker"], one) for one in chosen])
    asked: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for sentence, text in zip(chosen, written, strict=True):
        memory = statements[sentence]
        if memory["speaker"] in text and text.endswith("?") and len(terms(text)) > 2:
            asked[memory["scope"], text][memory["id"]] = 1.0
    listed = [
        Question(f"q{number}", scope, text, evidence)
        for number, ((scope, text), evidence) in enumerate(sorted(asked.items()))
    ]
    return Dataset("recast-chats", memories, listed)


def _recast(
    sources: Sequence[Dataset], chance: random.Random
) -> tuple[list[_Memory], list[_Memory]]:
    """All turns, and those that were the user's. Either person may take that part in a session."""
    sessions = defaultdict(list)
    for source in sources:
        for scope, (turns, _) in source.by_scope().items():
            for turn in turns:
                sessions[source.name, scope, turn["session"]].append(turn)
    distinct = list({turns[0]["text"]: turns for turns in sessions.values()}.values())
    personal = [
        turns
        for turns in distinct
        if sum(len(_statements(one["text"])) for one in turns if one["speaker"] == "user") >= 2
    ]
    chance.shuffle(personal)
    memories: list[_Memory] = []
    tellers, casts = [], {}
    for number, turns in enumerate(personal):
        scope = f"chat-{len(memories) // _TURNS_A_SCOPE}"
        if scope not in casts:
            casts[scope] = chance.sample(_NAMES.split(), 2)
        teller, listener = chance.sample(casts[scope], 2)
        for place, turn in enumerate(turns):
            is_user = turn["speaker"] == "user"
            speaker, other = (teller, listener) if is_user else (listener, teller)
            text = _as_chat(turn["text"], 4 if is_user else 2, other, chance)
            name, session = f"{number}:{place}", str(number)
            memories.append(turn | {"scope": scope, "id": name, "session": session})
            memories[-1] |= {"speaker": speaker, "text": text}
            tellers += memories[-1:] * is_user
    return memories, tellers


def _as_chat(text: str, sentences: int, other: str, chance: random.Random) -> str:
    """Short, and now and then addressed to the other person, as people's messages are."""
    first, *rest = _SENTENCE_END.split(text.strip().partition("\n")[0])[:sentences]
    if chance.random() < 0.3 and first.endswith((".", "!", "?")):
        first = f"{first[:-1]}, {other}{first[-1]}"
    return " ".join([first, *rest])[:_LONGEST_TURN]


def _statements(text: str) -> list[str]:
    return [
        sentence
        for sentence in _SENTENCE_END.split(text[:_LONGEST_TURN])
        if sentence.endswith((".", "!"))
        and _ABOUT_SELF.search(sentence)
        and len(terms(sentence)) > 4
    ]


def _write(prompts: list[str]) -> list[str]:
    tokenizer = AutoTokenizer.from_pretrained(WRITER)
    model = AutoModelForSeq2SeqLM.from_pretrained(WRITER, dtype=torch.bfloat16).eval()
    written: list[str] = []
    for at in tqdm(range(0, len(prompts), _BATCH), "writing questions"):
        inputs = tokenizer(prompts[at : at + _BATCH], return_tensors="pt", padding=True)
        tokens = model.generate(
            **inputs, max_new_tokens=18, do_sample=True, top_k=10, temperature=0.8
        )
        written += tokenizer.batch_decode(tokens, skip_special_tokens=True)
    return written

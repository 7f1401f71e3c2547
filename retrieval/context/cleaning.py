"""Clean a turn on its way to a model, since it may have been stored before turns were cleaned."""

from collections.abc import Iterable
from dataclasses import replace

from retrieval.core.memory import Memory
from retrieval.text.capture import spoken
from retrieval.text.secrets import masked


def cleaned_text(text: str, speaker: str, mask_secrets: bool) -> str:
    said = spoken(text, speaker)
    return masked(said) if mask_secrets else said


def cleaned(memory: Memory, mask_secrets: bool) -> Memory:
    """The same object unless it is a turn with something to drop. No text may be left of it."""
    if not (memory.speaker and memory.session):
        return memory
    text = cleaned_text(memory.text, memory.speaker, mask_secrets)
    return memory if text == memory.text else replace(memory, text=text)


def all_cleaned(memories: Iterable[Memory], mask_secrets: bool) -> list[Memory]:
    """Without those of which nothing is left."""
    return [shown for one in memories if (shown := cleaned(one, mask_secrets)).text]

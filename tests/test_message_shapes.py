"""The transcripts of agent frameworks are read as they are, as objects and as saved JSON."""

import json
from types import SimpleNamespace

import pytest
from support import served

from retrieval import Retriever, connect

ASKED, ANSWERED, THOUGHT = "I live in Oslo", "Noted, Oslo.", "The user says where they live."
SHAPES = {
    "Responses API": [
        {"role": "user", "content": [{"type": "input_text", "text": ASKED}]},
        {"type": "mcp_list_tools", "tools": []},
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": THOUGHT}]},
        {"type": "function_call_output", "output": THOUGHT},
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": ANSWERED}],
        },
        {"type": "item_reference", "id": "1"},
        {"type": "compaction", "encrypted_content": "gAAA"},
    ],
    "Agents SDK": [
        {"role": "user", "content": ASKED},
        {"type": "tool_call_item", "raw_item": {"type": "function_call", "name": "look"}},
        {"type": "message_output_item", "raw_item": {"role": "assistant", "content": ANSWERED}},
    ],
    "Gemini": [
        {"role": "user", "parts": [{"text": ASKED}, {"inline_data": {}}]},
        {"role": "model", "parts": [{"function_call": {"name": "look"}}]},
        {"role": "user", "parts": [{"function_response": {"name": "look"}}]},
        {"role": "model", "parts": [{"text": THOUGHT, "thought": True}, {"text": ANSWERED}]},
        {"role": "model", "parts": None},
    ],
    "ADK": [
        {"author": "user", "content": {"role": "user", "parts": [{"text": ASKED}]}},
        {"author": "helper", "content": None, "actions": {}},
        {"author": "helper", "partial": True, "content": {"parts": [{"text": "Not"}]}},
        {"author": "helper", "content": {"role": "model", "parts": [{"text": ANSWERED}]}},
    ],
    "Pydantic AI": [
        {
            "kind": "request",
            "parts": [
                {"part_kind": "system-prompt", "content": THOUGHT},
                {"part_kind": "user-prompt", "content": [ASKED, {"kind": "image-url"}]},
            ],
        },
        {"kind": "response", "parts": [{"part_kind": "thinking", "content": THOUGHT}]},
        {"kind": "request", "parts": [{"part_kind": "tool-return", "content": THOUGHT}]},
        {"kind": "response", "parts": [{"part_kind": "text", "content": ANSWERED}]},
    ],
    "LlamaIndex": [
        {"role": "user", "blocks": [{"block_type": "text", "text": ASKED}]},
        {"role": "assistant", "blocks": [{"block_type": "thinking", "content": THOUGHT}]},
        {"role": "chatbot", "content": ANSWERED},
    ],
    "Vercel AI": [
        {"role": "user", "parts": [{"type": "text", "text": ASKED}]},
        {
            "role": "assistant",
            "parts": [{"type": "reasoning", "text": THOUGHT}, {"type": "text", "text": ANSWERED}],
        },
    ],
    "LangChain": [("system", THOUGHT), ("user", ASKED), ("ai", ANSWERED)],
}


@pytest.mark.parametrize("as_objects", [False, True])
@pytest.mark.parametrize("name", SHAPES)
def test_only_what_was_said_is_stored_and_searched(name, as_objects):
    messages = SHAPES[name]
    if as_objects:
        messages = json.loads(json.dumps(messages), object_hook=lambda one: SimpleNamespace(**one))
    memory = Retriever([{"id": "flat", "text": "The flat in Oslo has no lift"}], embedder=False)
    assert memory.search(messages)[0].id == "flat"
    assert memory.context(messages, min_relevance=0).endswith("has no lift")
    stored = map(memory.get, memory.observe(messages, session="s"))
    assert [(one.speaker, one.text) for one in stored] == [("user", ASKED), ("assistant", ANSWERED)]


def test_a_client_reads_them_too():
    with served(Retriever(embedder=False)) as url, connect(url) as client:
        assert {len(client.observe(own, session=name)) for name, own in SHAPES.items()} == {2}

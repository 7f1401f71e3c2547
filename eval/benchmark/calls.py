"""The calls that an agent makes on every turn, with the default embedder."""

import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from retrieval.eval.benchmark.lab import MEMSIFT, Calls, Lab, take_turns, time_reads
from retrieval.eval.benchmark.report import P50, P95, Row, cost, headline
from retrieval.eval.benchmark.systems import afresh, search
from retrieval.eval.datasets.public import load_public

from retrieval import StoreError, connect

_WINDOW = 6
_BUDGET = 2000


def context_over_search(lab: Lab) -> Iterator[Row]:
    """Each of chat-logs' questions is put to its own scope."""
    dataset, store = load_public(lab.datasets, "chat-logs"), lab.scratch()
    lab.retriever(store, embedder=lab.model).add_many(dataset.memories)
    retriever = lab.retriever(store)
    calls: Calls = {
        "`context`": lambda query, options: afresh(retriever).context(query, **options),
        "`search`": lambda query, options: search(afresh(retriever), query, **options),
    }
    asked = [(one.query, {"scope": one.scope, "now": one.now}) for one in dataset.questions]
    yield from (rows := time_reads(calls, asked).values())
    yield headline("`context` with embedding, on chat-logs", f"{cost(*rows)} of a search")


def observing(lab: Lab) -> Iterator[Row]:
    """A short and a long chat go on with the same messages, two at a time.

    Each has its stated length halfway through, so that the median is the cost at that length.
    """
    (earlier, turns), short, long = _chat(lab), lab.sizes.chat, 10 * lab.sizes.chat
    ways = {
        "whole transcript": (True, 0),
        "whole transcript, without embedding": (False, 0),
        f"last {_WINDOW} messages": (True, -_WINDOW),
    }
    calls: Calls = {}
    for (way, (embeds, start)), size in product(ways.items(), (short, long)):
        store, chat = lab.scratch(), earlier[: size - len(turns)]
        lab.retriever(store, embedder=embeds and lab.model).observe(chat, session="chat")
        retriever = lab.retriever(store, embedder=None if embeds else False)
        calls[f"{size:,} messages, {way}"] = partial(_observe, retriever, chat, start)
    rows = take_turns(calls, [(turn,) for turn in turns])
    yield from rows.values()
    for way in ways:
        ratio = cost(rows[f"{long:,} messages, {way}"], rows[f"{short:,} messages, {way}"])
        work = f"one `observe` late in a chat of {long:,} messages, {way}"
        yield headline(work, f"{ratio} of one in a chat of {short}")


def _chat(lab: Lab) -> tuple[list[Any], list[list[Any]]]:
    """Messages for a chat's past, and other ones in pairs for its next turns."""
    memories = load_public(lab.datasets, "chat-logs").memories
    said = [{"role": one["speaker"], "content": one["text"]} for one in memories]
    earlier = said[: -2 * lab.sizes.turns]
    # The set is shorter than the long chat, and no real chat repeats itself exactly.
    again = [one | {"content": f"Again: {one['content']}"} for one in earlier]
    return earlier + again, [said[at : at + 2] for at in range(len(earlier), len(said), 2)]


def _observe(memory: Any, chat: list[Any], start: int, turn: list[Any]) -> None:
    chat += turn
    if len(stored := memory.observe(chat[start:], session="chat")) != len(turn):
        raise RuntimeError(f"observe stored {len(stored)} of {len(turn)} new messages.")


def through_each_interface(lab: Lab) -> Iterator[Row]:
    """An agent's loop, in which every prompt follows a write. Each interface has its own store."""
    # The corpus begins with LoCoMo, so that these questions and facts bear on it at every size.
    questions = [one.text for one in load_public(lab.datasets, "locomo").questions]
    facts = [one["text"] for one in load_public(lab.datasets, "locomo-facts").memories]
    interfaces, turns = {"library": _library, "client": _client, "MCP": _mcp}, _chat(lab)[1]
    for size in (lab.sizes.small, lab.sizes.large):
        ids = [str(number) for number in range(size - 1, 0, -(size // len(turns)))]
        given: Any = {"context": questions, "observe": turns, "remember": facts, "delete": ids}
        calls: Calls = {
            f"{name} {interface}": partial(lambda call, own, at: call(own[at]), call, given[name])
            for interface, opened in interfaces.items()
            for name, call in opened(lab, lab.scratch(like=lab.built("memsift", size))).items()
        }
        take_turns(calls, [(0,)])
        rows = take_turns(calls, [(at,) for at in range(1, len(turns))])
        for name in given:
            own = {one: row for one in interfaces if (row := rows.get(f"{name} {one}"))}
            figures = {f"{one} {key}": row[key] for key in (P50, P95) for one, row in own.items()}
            yield {"": f"`{name}`, {size:,} memories"} | figures


def _calls_of(memory: Any) -> Calls:
    return {
        "context": partial(memory.context, budget=_BUDGET),
        "observe": partial(_observe, memory, [], 0),
        "remember": lambda text: [(hit.id, hit.text) for hit in memory.remember(text).related],
        "delete": memory.delete,
    }


def _library(lab: Lab, store: Path) -> Calls:
    return _calls_of(lab.retriever(store))


def _client(lab: Lab, store: Path) -> Calls:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*MEMSIFT, "serve", "--store", str(store), "--port", str(port)]
    server = lab.cleanup.enter_context(subprocess.Popen(command))
    lab.cleanup.callback(server.terminate)
    while server.poll() is None:
        with suppress(StoreError):
            client = connect(f"http://127.0.0.1:{port}", os.environ.get("MEMSIFT_TOKEN"))
            return _calls_of(lab.cleanup.enter_context(client))
        time.sleep(0.1)
    raise RuntimeError("`memsift serve` stopped.")


def _mcp(lab: Lab, store: Path) -> Calls:
    from anyio.from_thread import start_blocking_portal
    from mcp import Client, StdioServerParameters

    arguments = [*MEMSIFT[1:], "mcp", "--store", str(store), "--budget", str(_BUDGET)]
    client = Client(StdioServerParameters(command=MEMSIFT[0], args=arguments, env=dict(os.environ)))
    portal = lab.cleanup.enter_context(start_blocking_portal())
    session = lab.cleanup.enter_context(portal.wrap_async_context_manager(client))

    def call(tool: str, argument: str, value: str) -> None:
        if (result := portal.call(session.call_tool, tool, {argument: value})).is_error:
            raise RuntimeError(f"{tool} failed: {result.content}")

    return {
        "context": partial(call, "recall", "query"),
        "remember": partial(call, "remember", "text"),
        "delete": partial(call, "forget", "id"),
    }

"""The cost of `observe` as a chat grows."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np
from retrieval.eval.benchmark.lab import TRIAL, Lab
from retrieval.eval.benchmark.report import Row, headline
from retrieval.eval.datasets.public import load_public

from retrieval import Retriever

_WINDOW = 6
_WAYS: dict[str, tuple[Literal[False] | None, int]] = {
    "whole transcript": (None, 0),
    "whole transcript, without embedding": (False, 0),
    f"last {_WINDOW} messages": (None, -_WINDOW),
}
"""The `embedder` of each, and where the part of the transcript that is given starts."""


def observing(lab: Lab) -> Iterator[Row]:
    """A short and a long chat go on with the same messages, two at a time.

    Each has its stated length halfway through, so that the median is the cost at that length.
    """
    (short, long), added = ((20, 200), 12) if lab.sizes == TRIAL else ((200, 2000), 120)
    memories = load_public(lab.corpus.folder, "chat-logs").memories
    said = [{"role": one["speaker"], "content": one["text"]} for one in memories]
    earlier, new = said[:-added], said[-added:]
    # The set is shorter than the long chat. A chat that said it all twice would be unrealistic.
    again = [one | {"content": f"Again: {one['content']}"} for one in earlier]
    seconds = defaultdict(list)
    with TemporaryDirectory(dir=lab.folder) as folder, ExitStack() as stack:
        chats = {}
        for at, (way, size) in enumerate(product(_WAYS, (short, long))):
            store, chat = Path(folder, f"{at}.db"), (earlier + again)[: size - added // 2]
            embedder = _WAYS[way][0]
            cached = lab.corpus.model if embedder is None else embedder
            with Retriever(store=store, embedder=cached) as filler:
                filler.observe(chat, session="chat")
            retriever = stack.enter_context(Retriever(store=store, embedder=embedder))
            retriever.warmup()
            chats[way, size] = retriever, chat
        for at in range(0, added, 2):
            for (way, size), (retriever, chat) in chats.items():
                chat += new[at : at + 2]
                given, started = chat[_WAYS[way][1] :], time.perf_counter()
                stored = retriever.observe(given, session="chat")
                seconds[way, size].append(time.perf_counter() - started)
                if len(stored) != 2:
                    raise RuntimeError(f"observe stored {len(stored)} of two new messages.")
    times = {key: (1000 * np.percentile(own, [50, 95])).tolist() for key, own in seconds.items()}
    for (way, size), (p50, p95) in times.items():
        yield {"system": f"{size:,} messages, {way}", "p50": p50, "p95": p95}
    work = f"one `observe` late in a chat of {long:,} messages over one in a chat of {short}"
    for way, aim in zip(_WAYS, ("at most 2.5", "", ""), strict=True):
        yield headline(
            f"{work} ({way})",
            f"{times[way, long][0] / times[way, short][0]:.2f}",
            "",
            aim,
        )

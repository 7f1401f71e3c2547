"""A coding agent's hook, which is a new process for every prompt."""

import json
import subprocess
import sys
from collections.abc import Iterator

from retrieval.eval.benchmark.lab import MEMSIFT, Calls, Lab, time_reads
from retrieval.eval.benchmark.report import Row, cost, headline

from retrieval import Retriever
from retrieval.coding.places import project_scope
from retrieval.embed.backends import default_folder

_BARE = """
import sys, numpy, faiss, onnxruntime, tokenizers
ids = tokenizers.Tokenizer.from_file(sys.argv[1] + "/tokenizer.json").encode(sys.argv[2]).ids
model = onnxruntime.InferenceSession(sys.argv[1] + "/model.onnx")
model.run(None, {"input_ids": numpy.array([ids])})
"""


def prompting(lab: Lab) -> Iterator[Row]:
    for size in (lab.sizes.small, lab.sizes.large):
        folder = (store := lab.scratch()).parent
        with Retriever(store=store, embedder=lab.lookup, scope=project_scope(folder)) as memory:
            for batch in lab.corpus.batches(size):
                lab.lookup.expect(batch)
                memory.add_many(batch.memories)
            memory.warmup()

        def hook(text: str, store: str = str(store), folder: str = str(folder)) -> None:
            event = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "cwd": folder}
            _run(*MEMSIFT, "hook", "codex", "--store", store, given=event | {"prompt": text})

        calls: Calls = {
            f"hook, {size:,} memories": hook,
            f"bare process, beside {size:,}": lambda text: _run(
                sys.executable, "-c", _BARE, str(default_folder()), text
            ),
        }
        rows = time_reads(calls, [(text,) for text, _ in lab.queries[:20]], 1).values()
        yield from rows
        yield headline(f"a hook's process, {size:,} memories", f"{cost(*rows)} of a bare one")


def _run(*command: str, given: object = None) -> None:
    subprocess.run(command, input=json.dumps(given).encode(), stdout=subprocess.PIPE, check=True)

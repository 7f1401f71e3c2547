"""Load a server's models while it already answers, and leave cleanly whenever it is stopped."""

import atexit
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from retrieval.agent import MemoryApi
from retrieval.errors import RetrievalError

CLOSING_SECONDS = 5.0


class Lifetime:
    """`warm_up` runs at once, in a thread. `end` closes the store."""

    def __init__(self, retriever: MemoryApi, warm_up: Callable[[], object]) -> None:
        self._retriever = retriever
        self._loading = _in_background(warm_up)

    def end(self, *, status: int = 0) -> None:
        """Returns within `CLOSING_SECONDS`, even if a download or a write is still waiting."""
        deadline = time.monotonic() + CLOSING_SECONDS
        self._loading.join(CLOSING_SECONDS / 2)
        closing = _in_background(self._retriever.close)
        for thread in (closing, self._loading):
            thread.join(max(deadline - time.monotonic(), 0))
        if closing.is_alive() or self._loading.is_alive():
            atexit.register(_leave_at_once, status)

    def end_on_signals(self) -> None:
        """For a server that cannot be asked to stop, because it waits for standard input."""

        def stop(*_: object) -> None:
            self.end()
            _leave_at_once(0)

        for number in (signal.SIGTERM, signal.SIGINT, *hang_up_signals()):
            signal.signal(number, stop)


def hang_up_signals() -> list[signal.Signals]:
    """SIGHUP, unless the system has none, or `nohup` has asked that it be ignored."""
    is_heeded = hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
    return [signal.SIGHUP] if is_heeded else []


def leave_despite_threads() -> None:
    """Otherwise Python's exit would wait for a request that is itself waiting for a lock."""
    deadline = time.monotonic() + 1
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        if not thread.daemon:
            thread.join(max(deadline - time.monotonic(), 0))
            if thread.is_alive():
                _leave_at_once(0)


def _in_background(work: Callable[[], object]) -> threading.Thread:
    def run() -> None:
        try:
            work()
        except RetrievalError as error:
            logging.getLogger("memsift").warning("%s", error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


def _leave_at_once(status: int) -> None:
    """Python's usual exit would stop a thread inside onnxruntime, which aborts the process.

    Nothing is lost by leaving now: a write is either committed, or undone when the store is next
    opened.
    """
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):  # It is closed, or its terminal has gone.
            stream.flush()
    os._exit(status)

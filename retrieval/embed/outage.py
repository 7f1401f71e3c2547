"""Keep searches from waiting, one after another, for an embedder that is down."""

import logging
import threading
import time
from collections.abc import Callable

from retrieval.errors import EmbedderError
from retrieval.system.forks import ForkSafeLock

_PATIENCE = 1.0
_PAUSE_FACTOR, _LONGEST_PAUSE = 4, 5.0


class Outage:
    """After a failure, searches fail at once until a trial in the background succeeds.

    Only a search starts a trial, so an idle process sends nothing. That one search waits for it
    briefly. So the first search after a quiet hour is not degraded by an outage that is long over.
    """

    def __init__(self) -> None:
        self._reason: str | None = None
        self._next_trial = 0.0
        self._trial: threading.Thread | None = None
        self._lock = ForkSafeLock()

    def begin(self, error: EmbedderError) -> None:
        if self._reason is None:
            logging.getLogger("memsift").warning("The embedder is failing. %s", error)
        self._reason = str(error)

    def reason(self, attempt: Callable[[], object]) -> str | None:
        """Why the embedder is down, or None. `attempt` is a call that raises while it is."""
        if self._reason is None:
            return None
        trial = threading.Thread(target=self._try, args=[attempt], daemon=True)
        with self._lock:
            is_running = self._trial is not None and self._trial.is_alive()
            if is_running or time.monotonic() < self._next_trial:
                return self._reason
            self._trial = trial
            trial.start()
        trial.join(_PATIENCE)
        return self._reason

    def _try(self, attempt: Callable[[], object]) -> None:
        started = time.monotonic()
        try:
            attempt()
        except EmbedderError as error:
            # The longer a failure takes, the longer the pause before the next trial.
            now = time.monotonic()
            self._next_trial = now + min(_PAUSE_FACTOR * (now - started), _LONGEST_PAUSE)
            self._reason = str(error)
        except Exception:
            # This is no fault of the embedder's. The next search meets it too, and raises it.
            self._reason = None
        else:
            self._reason = None
            logging.getLogger("memsift").warning("The embedder works again.")

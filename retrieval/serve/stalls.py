"""Drop a connection whose client has stopped sending its request, or reading its answer."""

import asyncio
import sys
from itertools import count

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

STALL_SECONDS = 30.0
LEAST_BYTES_A_SECOND = 1000
_CHECKS = 30
# A count, because uvloop's clock gives connections that arrive together the same time.
_arrivals = count()


def most_connections() -> int:
    """Three quarters of the files that the process may have open."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return sys.maxsize if files == resource.RLIM_INFINITY else files * 3 // 4


class WatchedProtocol(H11Protocol):
    """uvicorn itself limits only the idle time between two requests.

    A connection has some patience, which runs out while the server waits for the client. Bytes
    that move win some back, so a slow upload goes on but a trickle does not.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._patience, self._unsent = STALL_SECONDS, 0
        self._opened = next(_arrivals)
        self._check_later()
        if len(self.connections) > most_connections():
            self._drop_the_most_stalled()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._moved(len(data))
        super().data_received(data)

    def resume_writing(self) -> None:
        self._patience = STALL_SECONDS
        super().resume_writing()

    def on_response_complete(self) -> None:
        self._patience = STALL_SECONDS
        super().on_response_complete()

    def _waits_for_client(self) -> bool:
        return bool(self._unsent) or self.conn.their_state in (h11.IDLE, h11.SEND_BODY)

    def _drop_the_most_stalled(self) -> None:
        """With no file descriptor left, the server could neither accept nor open its store."""
        watched = (one for one in self.connections if isinstance(one, WatchedProtocol))
        waiting = [
            one for one in watched if one._waits_for_client() and not one.transport.is_closing()
        ]
        min(waiting, key=lambda one: (one._patience, one._opened), default=self).transport.abort()

    def _moved(self, size: int) -> None:
        self._patience = min(self._patience + size / LEAST_BYTES_A_SECOND, STALL_SECONDS)

    def _check_later(self) -> None:
        self._timer = self.loop.call_later(STALL_SECONDS / _CHECKS, self._check)

    def _check(self) -> None:
        before, self._unsent = self._unsent, self.transport.get_write_buffer_size()
        self._moved(max(before - self._unsent, 0))
        if self._waits_for_client():
            self._patience -= STALL_SECONDS / _CHECKS
        if self._patience > 0:
            self._check_later()
        else:
            self.transport.abort()

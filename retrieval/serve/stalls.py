"""Drop a connection whose client has stopped sending its request, or reading its answer."""

import asyncio

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

STALL_SECONDS = 30.0
LEAST_BYTES_A_SECOND = 1000
_CHECKS = 30


class WatchedProtocol(H11Protocol):
    """uvicorn itself limits only the idle time between two requests.

    A connection has some patience, which runs out while the server waits for the client. Bytes
    that move win some back, so a slow upload goes on but a trickle does not.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._patience, self._unsent = STALL_SECONDS, 0
        self._check_later()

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

    def _moved(self, count: int) -> None:
        self._patience = min(self._patience + count / LEAST_BYTES_A_SECOND, STALL_SECONDS)

    def _check_later(self) -> None:
        self._timer = self.loop.call_later(STALL_SECONDS / _CHECKS, self._check)

    def _check(self) -> None:
        before, self._unsent = self._unsent, self.transport.get_write_buffer_size()
        self._moved(max(before - self._unsent, 0))
        if self._unsent or self.conn.their_state in (h11.IDLE, h11.SEND_BODY):
            self._patience -= STALL_SECONDS / _CHECKS
        if self._patience > 0:
            self._check_later()
        else:
            self.transport.abort()

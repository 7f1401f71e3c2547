"""A proxy on loopback that counts a PostgreSQL client's round trips."""

import socket
import threading
from contextlib import suppress
from typing import Self
from urllib.parse import urlsplit


class CountingRelay:
    """`url` leads through it to the server. A round trip is a request that gets an answer."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self._server = parts.hostname or "127.0.0.1", parts.port or 5432
        self._listener = socket.create_server(("127.0.0.1", 0))
        user, at, _ = parts.netloc.rpartition("@")
        own = f"{user}{at}127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = parts._replace(netloc=own, query="sslmode=disable").geturl()
        self.round_trips = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                ends = client, socket.create_connection(self._server)
                for end in ends:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                asked = threading.Event()
                for target in (self._pass_requests, self._pass_answers):
                    threading.Thread(target=target, args=(*ends, asked), daemon=True).start()

    def _pass_requests(
        self, client: socket.socket, server: socket.socket, asked: threading.Event
    ) -> None:
        with suppress(OSError):
            while data := client.recv(65536):
                asked.set()
                server.sendall(data)
            server.shutdown(socket.SHUT_WR)

    def _pass_answers(
        self, client: socket.socket, server: socket.socket, asked: threading.Event
    ) -> None:
        with suppress(OSError), client, server:
            while data := server.recv(65536):
                self.round_trips += asked.is_set()
                asked.clear()
                client.sendall(data)

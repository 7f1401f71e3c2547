"""Send several statements to the server in one round trip, by libpq's pipeline mode.

psycopg's own pipeline waits for every answer when it ends, even for one that nobody needs.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import psycopg
from psycopg import generators
from psycopg.abc import PQGen
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ConnStatus, ExecStatus, Format
from psycopg.pq.abc import PGresult


class Answer:
    """A statement's rows. They are there once its round trip has been made."""

    def __init__(self) -> None:
        self.rows: list[Any] = []

    def __iter__(self) -> Iterator[Any]:
        return iter(self.rows)

    def fetchone(self) -> Any:
        return self.rows[0] if self.rows else None


class Pipeline:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection
        self._libpq = connection.pgconn
        self._values = Transformer(connection)
        self._queued: list[tuple[Answer, tuple[Any, ...]]] = []
        self._unanswered = 0
        """Batches that have been sent, and whose answers have not been read."""

    def __len__(self) -> int:
        return len(self._queued)

    def add(self, sql: str, parameters: Sequence[Any] = ()) -> Answer:
        """Queue one statement. Its parameters travel apart from it, so no log quotes them."""
        values, answer = self._values, Answer()
        dumped = values.dump_sequence(parameters, [PyFormat.AUTO] * len(parameters))
        statement = _numbered(sql), dumped, values.types, values.formats, Format.BINARY
        self._queued.append((answer, statement))
        return answer

    def clear(self) -> None:
        self._queued = []

    def send(self) -> None:
        """Send what is queued, and do not wait. The next `run` passes over its answers."""
        queued, self._queued = self._queued, []
        self._libpq.enter_pipeline_mode()
        for _, statement in queued:
            self._libpq.send_query_params(*statement)
        self._unanswered += 1
        self._libpq.pipeline_sync()
        self._connection.wait(generators.send(self._libpq))

    def run(self) -> None:
        """Send what is queued, and wait for the answers. The first error ends it, and is raised."""
        answers = [answer for answer, _ in self._queued]
        self.send()
        results = self._connection.wait(self._receive())
        # COPY cannot run in a pipeline.
        self._libpq.exit_pipeline_mode()
        for answer, result in zip(answers, results, strict=True):
            if result.status == ExecStatus.FATAL_ERROR:
                raise error_from_result(result)
            if result.ntuples:
                self._values.set_pgresult(result)
                answer.rows = self._values.load_rows(0, result.ntuples, tuple)
        self._values.set_pgresult(None, set_loaders=False)

    def _receive(self) -> PQGen[list[PGresult]]:
        """The results of the last batch."""
        results: list[PGresult] = []
        while self._unanswered:
            result = yield from generators.fetch(self._libpq)
            if self._libpq.status == ConnStatus.BAD:
                raise psycopg.OperationalError("the server closed the connection")
            if result is None:
                continue
            if result.status == ExecStatus.PIPELINE_SYNC:
                self._unanswered -= 1
            elif self._unanswered == 1:
                results.append(result)
        return results


@lru_cache(512)
def _numbered(sql: str) -> bytes:
    """With $1, $2 and so on for its question marks."""
    first, *others = sql.split("?")
    return (first + "".join(f"${at}{part}" for at, part in enumerate(others, 1))).encode()

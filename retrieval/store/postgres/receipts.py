"""Learn whether a commit happened, when its answer was lost.

Every write inserts a random token as its last statement. Whoever then wants to know inserts the
same token, marked as not made. Only one of the two can succeed, so the answer is final. A
transaction's own id would not do, because a promoted standby may give it out again.
"""

import secrets
import time

from retrieval.store.base import Connection

DEFINITIONS = (
    "CREATE TABLE receipts (token TEXT PRIMARY KEY, is_made BOOLEAN NOT NULL, "
    "written_at TIMESTAMPTZ NOT NULL DEFAULT clock_timestamp())",
    "CREATE INDEX receipts_by_age ON receipts (written_at)",
)

_KEPT_SECONDS = 1200
_PRUNE = (
    "DELETE FROM receipts WHERE token = ANY (ARRAY(SELECT token FROM receipts WHERE written_at < "
    f"now() - interval '{_KEPT_SECONDS} s' ORDER BY written_at LIMIT 1024 FOR UPDATE SKIP LOCKED))"
)


class Receipt:
    def __init__(self) -> None:
        self._token = secrets.token_hex(16)
        # The wall clock also counts the time for which the machine is suspended.
        self._issued = time.time()

    @property
    def statements(self) -> list[str]:
        """What the write runs just before it commits. One write in 16 also clears old receipts."""
        insert = f"INSERT INTO receipts VALUES ('{self._token}', true)"
        return [_PRUNE, insert] if self._token.startswith("0") else [insert]

    @property
    def may_be_pruned(self) -> bool:
        return time.time() - self._issued > _KEPT_SECONDS / 2

    def settle(self, db: Connection) -> bool:
        """Whether the write was made. If it is still committing, this waits for it."""
        # The update changes nothing. It makes this commit wait for the standbys, and so for the
        # write before it.
        sql = "INSERT INTO receipts VALUES (?, false) ON CONFLICT (token) "
        sql += "DO UPDATE SET is_made = receipts.is_made RETURNING is_made"
        return bool(db.rows(sql, [self._token])[0][0])

"""Who may call the HTTP API, and for which scopes."""

import json
import logging
import re
import time
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

_TOKEN = re.compile("[!-~]{16,512}")
_RELOAD_SECONDS = 1.0
_SHAPES = (
    'must map each token to "*", to a list of scopes, or to an object with any of "scopes", '
    '"prefixes" and "read_only".'
)


class Grant(NamedTuple):
    scopes: frozenset[str] = frozenset()
    prefixes: tuple[str, ...] = ()
    """The empty one allows every scope."""
    read_only: bool = False

    def allows(self, scope: str) -> bool:
        return scope in self.scopes or scope.startswith(self.prefixes)

    @property
    def has_all_scopes(self) -> bool:
        return "" in self.prefixes


EVERYTHING = Grant(prefixes=("",))


class Tokens:
    """Grants by their tokens' digests, so that a lookup's timing tells nothing."""

    def __init__(self, admin: str | None = None, file: str | Path | None = None) -> None:
        """`admin` is the digest of a token for everything."""
        self.are_needed = bool(admin or file)
        self._admin, self._file = admin, file and Path(file)
        self._content = self._file.read_bytes() if self._file else b"{}"
        self._grants, self._read_at = _parse(self._content, file), time.monotonic()

    def find(self, key: str) -> Grant | None:
        if self._file and time.monotonic() > self._read_at + _RELOAD_SECONDS:
            self._reload(self._file)
        return EVERYTHING if key == self._admin or not self.are_needed else self._grants.get(key)

    def _reload(self, file: Path) -> None:
        """A file that is being saved, or has a mistake, must not lock every caller out."""
        before, self._content, self._read_at = self._content, b"?", time.monotonic()
        try:
            self._content = file.read_bytes()
            self._grants = self._grants if self._content == before else _parse(self._content, file)
        except (OSError, ValueError) as error:
            if self._content != before:
                logging.getLogger("memsift").warning("The earlier tokens still hold. %s", error)


def checked_digest(token: str) -> str:
    if not _TOKEN.fullmatch(token):
        raise ValueError("A token must be 16 to 512 ASCII characters, without spaces.")
    return digest(token)


def digest(token: str) -> str:
    return sha256(token.encode()).hexdigest()


def _parse(content: bytes, file: object) -> dict[str, Grant]:
    try:
        grants = {token: _grant(given) for token, given in json.loads(content).items()}
    except (ValueError, TypeError, AttributeError, RecursionError):
        # The cause is not repeated, because it may quote a token.
        raise ValueError(f"{file} {_SHAPES}") from None
    return {checked_digest(token): grant for token, grant in grants.items()}


def _grant(given: object) -> Grant:
    keys = given if isinstance(given, dict) else {"scopes": given}
    scopes, prefixes, read_only = Grant(**keys)
    if not isinstance(read_only, bool):
        raise TypeError
    if keys.get("scopes") == "*":
        return EVERYTHING._replace(read_only=read_only)
    return Grant(frozenset(_names(scopes)), _names(prefixes), read_only)


def _names(names: Any) -> tuple[str, ...]:
    if isinstance(names, str | dict) or not all(isinstance(one, str) and one for one in names):
        raise TypeError
    return tuple(names)

"""A line for each call of the API: who called what on which scopes. It has no memory's text."""

import json
import logging
import os
from datetime import UTC, datetime

from starlette.types import Scope


def append(file: str, line: str = "") -> None:
    """In one write, so that workers share the file. It is opened anew, so it can be rotated."""
    with open(file, "ab", 0, opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
        log.write(line.encode())


def log_call(file: str, request: Scope, status: int) -> None:
    entry = {
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "token": request["state"].get("caller"),
        "address": (request.get("client") or [None])[0],
        "route": request["path"][:100],
        "scopes": request["state"].get("scopes", []),
        "status": status,
    }
    try:
        append(file, json.dumps(entry) + "\n")
    except OSError as error:
        logging.getLogger("memsift").warning("The access log cannot be written: %s", error)

"""Read a postgresql:// URL, without ever repeating its password."""

import os
import re
from contextlib import suppress
from itertools import zip_longest
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

# With a bare @, / or ? in a password, libpq takes the rest of it for a host or a database, and
# its errors would name them.
_UNAMBIGUOUS = re.compile(r"\w+://([^@/?]*@)?[^@\0]*")
# Without these, a host that vanishes holds a call for as long as TCP cares to wait.
_DEFAULTS = {
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
    "fallback_application_name": "memsift",
}
_CONNECT_SECONDS = "5"


class Address:
    def __init__(self, url: str, *, read_only: bool = False) -> None:
        given = _parse(url)
        if given is None:
            raise ValueError(
                "The store's URL is malformed. Write postgresql://user:password@host:port/database"
                "?option=value, with libpq's options, and percent-encode any of @ / ? & = % "
                "inside a value."
            )
        hosts, ports = given.get("host", "").split(","), given.get("port", "").split(",")
        places = (":".join(filter(None, pair)) for pair in zip_longest(hosts, ports))
        user = f"{given['user']}@" if "user" in given else ""
        self.label = f"postgresql://{user}{','.join(places)}/{given.get('dbname', '')}"
        self.has_several_hosts = len(hosts) > 1
        timeout = os.environ.get("PGCONNECT_TIMEOUT", _CONNECT_SECONDS)
        defaults = _DEFAULTS | {"connect_timeout": timeout}
        may_choose = self.has_several_hosts and "target_session_attrs" not in given
        if may_choose:
            defaults["target_session_attrs"] = "read-write"
        self.accepts_standby = read_only and may_choose
        """Whether to take any host that answers, if none of them takes writes."""
        self.options: dict[str, Any] = defaults | given | {"client_encoding": "UTF8"}


def _parse(url: str) -> dict[str, str] | None:
    """None if it is malformed. libpq's own complaint would quote it."""
    with suppress(psycopg.Error, UnicodeError):
        given = {name: str(value) for name, value in conninfo_to_dict(url).items()}
        if _UNAMBIGUOUS.fullmatch(url) and re.fullmatch(r"[\d,]*", given.get("port", "")):
            return given
    return None

"""Tell what kind of address a user gave."""

import ipaddress
import re

# A URL that has been through Path() has lost a slash.
_NOT_A_PATH = re.compile(r"://|\bpostgres[\w+]*:[/\\]|\b(password|dbname)\s*=", re.IGNORECASE)
_PASSWORD = re.compile(
    r"(postgres[\w+]*:/+[^\s:]*:)\S*(?=@)|(password\s*=\s*)(?:'[^']*'|[^\s&]*)", re.IGNORECASE
)


def is_path(store: str) -> bool:
    """False for anything that looks meant for a server."""
    return not _NOT_A_PATH.search(store)


def without_passwords(message: str) -> str:
    """For messages that repeat whatever was typed."""
    return _PASSWORD.sub(lambda match: f"{match[1] or match[2]}***", message)


def is_http(store: str) -> bool:
    """Whether it names a `memsift serve`, and not a file or a database."""
    return store.strip().lower().startswith(("http://", "https://"))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"

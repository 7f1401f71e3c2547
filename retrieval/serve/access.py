"""Who may call the HTTP API, and for which scopes."""

import json
import re
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

from retrieval.system.addresses import is_loopback

Scopes = list[str] | None
"""None is every scope."""

_TOKEN = re.compile("[!-~]{16,512}")


def read_tokens(token: str | None, file: Path | None) -> dict[str, Scopes]:
    """By digest: a lookup's timing then tells nothing, and workers never hold a token."""
    grants = _read_grants(file) if file else {}
    if token is not None:
        grants[token] = "*"
    if not all(map(_TOKEN.fullmatch, grants)):
        raise ValueError("A token must be 16 to 512 ASCII characters, without spaces.")
    return {digest(name): None if scopes == "*" else scopes for name, scopes in grants.items()}


def digest(token: str) -> str:
    return sha256(token.encode()).hexdigest()


def why_foreign(headers: Mapping[str, str], *, has_tokens: bool) -> str | None:
    """Why a request looks as if another web page had made it."""
    host = headers.get("host", "")
    # A page can point its own name at 127.0.0.1, but cannot hide that name, or know a token.
    if not has_tokens and not is_loopback(re.sub(":[0-9]+$", "", host)):
        return "Without a token, this server answers only to localhost."
    if "origin" in headers and headers["origin"].partition("://")[2] != host and not has_tokens:
        return "Other web pages may not call this server."
    return None


def _read_grants(file: Path) -> dict[str, Any]:
    try:
        listed = json.loads(file.read_bytes())
    except ValueError:
        listed = None
    if isinstance(listed, dict) and listed and all(map(_is_grant, listed.values())):
        return listed
    raise ValueError(f'{file} must map tokens to scopes, as in {{"TOKEN": ["ann"], "OTHER": "*"}}.')


def _is_grant(scopes: object) -> bool:
    is_list = isinstance(scopes, list) and all(isinstance(one, str) for one in scopes)
    return is_list or scopes == "*"

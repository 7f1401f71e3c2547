"""Tell what kind of address a user gave."""

import ipaddress


def is_http(store: str) -> bool:
    """Whether it names a `memsift serve`, and not a file or a database."""
    return store.strip().lower().startswith(("http://", "https://"))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"

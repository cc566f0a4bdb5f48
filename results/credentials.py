"""Keeping credentials out of messages, logs and records."""

import os
import re

from search_spaces.text import printable

AWS_SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN")
_SHORTEST_SECRET = 6  # hiding a shorter value would also hide parts of ordinary words
_secrets: set[str] = set()


def remember_secrets() -> None:
    """Note the keys that the environment holds now, so that `redact` hides them after they are removed from it."""
    values = (os.environ.get(name, "") for name in (*AWS_SECRETS, "RAY_AUTH_TOKEN"))
    _secrets.update(value for value in values if len(value) >= _SHORTEST_SECRET)


def redact(text: str) -> str:
    """Make text safe to show or store: without this process's keys, passwords in addresses, or control characters."""
    remember_secrets()
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "[hidden]")
    return printable(re.sub(r"://[^/\s@]+@", "://[hidden]@", text.replace("\r\n", "\n")))

"""Keeping credentials out of messages, logs and records."""

import os
import re

AWS_SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN")
_seen: set[str] = set()


def redact(text: str) -> str:
    """`text` without passwords in addresses, or any key that this process's environment has held at a call."""
    _seen.update(value for name in (*AWS_SECRETS, "RAY_AUTH_TOKEN") if len(value := os.environ.get(name, "")) > 5)
    for secret in sorted(_seen, key=len, reverse=True):
        text = text.replace(secret, "[hidden]")
    return re.sub(r"://[^/\s@]+@", "://[hidden]@", text)

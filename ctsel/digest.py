"""One name for a value. Stored model cards are checked by it, so it must never change."""

import json
from hashlib import sha256


def digest(value: object, length: int = 64) -> str:
    return sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:length]

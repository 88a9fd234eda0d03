"""Optional API keys."""

import hashlib
import hmac
from collections.abc import Sequence

from fastapi import Request
from pydantic import SecretStr

from agelens.api.problems import UnauthorizedError


class RequireKey:
    def __init__(self, keys: Sequence[SecretStr]) -> None:
        self._digests = [hashlib.sha256(key.get_secret_value().encode()).digest() for key in keys]

    async def __call__(self, request: Request) -> None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        sent = request.headers.get("x-api-key") or (token.strip() if scheme.lower() == "bearer" else "")
        # Digests are all one length, and every key is compared, so the time taken tells nothing.
        digest = hashlib.sha256(sent.encode("latin-1")).digest()
        if not sum(hmac.compare_digest(digest, known) for known in self._digests):
            raise UnauthorizedError("Send a valid API key, as X-API-Key or as a bearer token.")

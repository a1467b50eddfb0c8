"""Who may call the service. Off loopback, only those who have its token."""

import base64
import ipaddress
import os
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Self

from fastapi import HTTPException, Request

from em_pipeline.config.service import ServiceSettings
from em_pipeline.core.errors import PipelineError
from em_pipeline.web.callers import ANY_HOST, Callers

TOKEN_VARIABLE = "EM_PIPELINE_TOKEN"
SHORTEST_TOKEN = 16
EVERY_ADDRESS = ("", "0.0.0.0", "::")


@dataclass(frozen=True)
class Access:
    callers: Callers
    token: str | None = field(repr=False)

    @classmethod
    def of(cls, host: str, settings: ServiceSettings) -> Self:
        """Raises if it would be unsafe to listen on `host`."""
        token = os.environ.get(TOKEN_VARIABLE) or None
        if token is None and not is_loopback(host):
            raise PipelineError(
                f"Other machines could reach {host or 'every address'}, and read and change the records. Set "
                f"{TOKEN_VARIABLE} to a secret of {SHORTEST_TOKEN} characters or more, or leave out --host."
            )
        if token and len(token) < SHORTEST_TOKEN:
            raise PipelineError(f"{TOKEN_VARIABLE} is too easy to guess. Give it {SHORTEST_TOKEN} characters or more.")
        hosts = [*settings.hosts, f"[{host}]" if ":" in host else host]
        if host in EVERY_ADDRESS and not settings.hosts:  # its names are unknown, and a forged one brings no token
            hosts = [ANY_HOST]
        return cls(Callers(hosts, settings.origins, loopback_origins=True), token)

    async def check(self, request: Request) -> None:
        """A dependency for the routes that show or change records."""
        if self.token and not secrets.compare_digest(_token_in(request), os.fsencode(self.token)):
            message = "Send the service's token, as `Authorization: Bearer TOKEN`."
            raise HTTPException(HTTPStatus.UNAUTHORIZED, message, {"WWW-Authenticate": "Bearer"})


def is_loopback(host: str) -> bool:
    """No name is looked up, since it might lead elsewhere by the time that it is bound."""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _token_in(request: Request) -> bytes:
    """A client that can only be given an address sends the token as its password."""
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return credentials.strip().encode("latin-1") if scheme.lower() == "bearer" else b""

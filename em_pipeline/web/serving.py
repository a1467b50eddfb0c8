"""Serving an application with uvicorn. The port is bound first, so that its number is known and a busy one is told."""

import errno
import socket
from contextlib import suppress
from typing import Self

import uvicorn
from starlette.types import ASGIApp

from em_pipeline.core.errors import PipelineError

LOOPBACK = "127.0.0.1"
_BACKLOG = 2048


class Server:
    """Holds the port from the start. Requests wait until `serve` is called."""

    def __init__(self, port: int, host: str = LOOPBACK) -> None:
        self._socket = _listening(host, port)
        self._uvicorn: uvicorn.Server | None = None
        self.host, self.port = self._socket.getsockname()[:2]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self._socket.close()

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if self._socket.family == socket.AF_INET6 else self.host
        return f"http://{host}:{self.port}/"

    def serve(self, app: ASGIApp) -> None:
        """Until Ctrl-C, SIGTERM or `stop`. The requests under way are finished first."""
        config = uvicorn.Config(
            app,
            access_log=False,  # an address can hold a record's id
            log_config=None,
            log_level="error",
            proxy_headers=False,
            server_header=False,
            ws="none",
        )
        self._uvicorn = uvicorn.Server(config)
        with suppress(KeyboardInterrupt):
            self._uvicorn.run([self._socket])

    def stop(self) -> None:
        """Ends a `serve` that is under way on another thread."""
        if self._uvicorn:
            self._uvicorn.should_exit = True


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listening = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise PipelineError(f"Port {port} is in use. Choose another with --port.") from None
        raise PipelineError(f"Port {port} of {host} cannot be used: {error.strerror}.") from None
    # Connections inherit this. Without it a reply's body can wait 40 ms for its headers to be acknowledged.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listening

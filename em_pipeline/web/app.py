"""A FastAPI application that is safe by default."""

from http import HTTPStatus
from typing import Any
from urllib.parse import unquote_to_bytes

from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException as Refusal
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from em_pipeline.web.callers import Callers
from em_pipeline.web.errors import reply_to

LONGEST_BODY = 1 << 20
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def guarded_app(callers: Callers, longest_body: int = LONGEST_BODY, **settings: Any) -> FastAPI:
    """`settings` go to FastAPI. A route refuses by raising HTTPException, or PipelineError for a 409."""
    app = FastAPI(
        docs_url=None,  # these two pages load their scripts from the internet
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={Refusal: reply_to, RequestValidationError: reply_to},
        **settings,
    )
    app.add_middleware(_Guard, callers=callers, longest_body=longest_body)
    return app


class _Guard:
    """Starlette's own checks of the host and the body's size reply in plain text, and it has none of the origin."""

    def __init__(self, app: ASGIApp, callers: Callers, longest_body: int) -> None:
        self._app, self._callers, self._longest_body = app, callers, longest_body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, received = Request(scope), 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            self._check_size(received)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        try:
            self._check_caller(request)
            _check_path(scope["raw_path"])
            self._check_size(int(request.headers.get("Content-Length", 0)))
            await self._app(scope, receive_within_limit, send_with_headers)
        except Exception as error:  # or uvicorn would log its text
            reply = await reply_to(request, error)
            await reply(scope, receive, send_with_headers)

    def _check_caller(self, request: Request) -> None:
        host = request.headers.get("Host", "")
        if not self._callers.allows_host(host):
            raise HTTPException(HTTPStatus.FORBIDDEN, "The Host header is not a name that this server answers to.")
        if not self._callers.allows_origin(request.headers.get("Origin"), host):
            raise HTTPException(HTTPStatus.FORBIDDEN, "Pages from this Origin may not use this server.")

    def _check_size(self, size: int) -> None:
        if size > self._longest_body:
            message = f"A request may hold at most {self._longest_body:,} bytes."
            raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)


def _check_path(raw_path: bytes) -> None:
    """The server reads any byte that is not UTF-8 as one and the same character, so two ids would become one."""
    try:
        unquote_to_bytes(raw_path).decode()
    except UnicodeDecodeError:
        raise HTTPException(HTTPStatus.BAD_REQUEST, "The address is not UTF-8.") from None

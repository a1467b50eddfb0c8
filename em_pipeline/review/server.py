"""The review page's server. It has no passwords, so it listens on loopback and answers only its own page."""

import errno
import json
import re
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from em_pipeline.core.errors import PipelineError
from em_pipeline.core.faults import plain_faults
from em_pipeline.review.session import ACTIONS, Session

HOST = "127.0.0.1"
# Another site can point its own name at 127.0.0.1. Any port will do, so that the page works through an SSH tunnel.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_LONGEST_REQUEST = 1 << 20
_STATIC = Path(__file__).with_name("static")
_FILES = {
    "/": _STATIC / "index.html",
    "/theme.css": Path(__file__).parents[1] / "reporting" / "templates" / "theme.css",
    **{f"/{path.name}": path for path in _STATIC.iterdir()},
}
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class ReviewServer(ThreadingHTTPServer):
    def __init__(self, session: Session, port: int) -> None:
        self.session, self.turn = session, threading.Lock()
        try:
            super().__init__((HOST, port), _Handler)
        except OSError as error:
            cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used: {error.strerror}"
            raise PipelineError(f"Port {port} {cause}. Choose another with --port.") from None

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.server_port}/"


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer

    def parse_request(self) -> bool:
        if not super().parse_request():
            return False
        host = self.headers.get("Host", "")
        if _OWN_HOST.fullmatch(host) and self.headers.get("Origin") in (None, f"http://{host}"):
            return True
        self._refuse(HTTPStatus.FORBIDDEN, f"Only the page at {self.server.url} may use this server.")
        return False

    def do_GET(self) -> None:
        if file := _FILES.get(self.path.partition("?")[0]):
            self._send(HTTPStatus.OK, _TYPES[file.suffix], file.read_bytes())
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")

    def do_POST(self) -> None:
        action, length = self.path.removeprefix("/api/"), self.headers.get("Content-Length", "")
        if action not in ACTIONS:
            return self._refuse(HTTPStatus.NOT_FOUND, "There is no such action.")
        # A form on another site cannot send this type.
        if self.headers.get_content_type() != "application/json":
            return self._refuse(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Send JSON.")
        if not length.isdecimal() or int(length) > _LONGEST_REQUEST:
            return self._refuse(HTTPStatus.BAD_REQUEST, f"A request may hold at most {_LONGEST_REQUEST:,} bytes.")
        try:
            arguments = json.loads(self.rfile.read(int(length)))
        except ValueError:
            arguments = None
        if not isinstance(arguments, dict):
            return self._refuse(HTTPStatus.BAD_REQUEST, "Send a JSON object.")
        try:
            with self.server.turn, plain_faults():
                result = getattr(self.server.session, action)(**arguments)
        except PipelineError as error:
            return self._refuse(HTTPStatus.CONFLICT, str(error))
        except ValidationError:
            return self._refuse(HTTPStatus.BAD_REQUEST, f"These are not the arguments of {action}.")
        self._send(HTTPStatus.OK, "application/json", json.dumps(result).encode())

    def log_message(self, format: str, *args: Any) -> None:
        """A line a keystroke would only bury the address in the terminal."""

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        self._send(status, "application/json", json.dumps({"error": message}).encode())

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        self.send_response(status)
        for name, value in (_HEADERS | {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

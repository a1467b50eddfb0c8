"""The review page's application. It has no passwords, so it listens on loopback and answers only its own page."""

import threading
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, HTTPException
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError

from em_pipeline.review.project import Reviewed
from em_pipeline.review.questions import QuestionSource
from em_pipeline.review.session import Session
from em_pipeline.web.app import guarded_app
from em_pipeline.web.callers import Callers
from em_pipeline.web.errors import json_only
from em_pipeline.web.serving import Server

_STATIC = Path(__file__).with_name("static")
_THEME = Path(__file__).parents[1] / "reporting" / "templates" / "theme.css"


def page_app(project: Reviewed, questions: QuestionSource) -> FastAPI:
    actions, one_at_a_time = Session(project, questions).actions, threading.Lock()
    app = guarded_app(Callers(), openapi_url=None)

    @app.post("/api/{action}", dependencies=[Depends(json_only)])
    def act(action: str, arguments: dict[str, Any]) -> JSONResponse:
        if action not in actions:
            raise HTTPException(HTTPStatus.NOT_FOUND, "There is no such action.")
        try:
            with one_at_a_time:
                return JSONResponse(actions[action](**arguments))
        except ValidationError:
            raise HTTPException(HTTPStatus.BAD_REQUEST, f"These are not the arguments of {action}.") from None

    @app.get("/theme.css")
    def theme() -> FileResponse:
        return FileResponse(_THEME)

    app.mount("/", StaticFiles(directory=_STATIC, html=True))
    return app


def serve_page(project: Reviewed, questions: QuestionSource, port: int, ready: Callable[[str], None]) -> None:
    """Until Ctrl-C. `ready` is given the page's address."""
    with Server(port) as server:
        app = page_app(project, questions)
        ready(server.url)
        server.serve(app)

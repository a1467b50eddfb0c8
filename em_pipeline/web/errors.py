"""Every error is the JSON `{"error": "a sentence"}`. What was sent may be personal, so it is never logged."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException as Refusal

from em_pipeline.core.errors import PipelineError
from em_pipeline.core.faults import fault_message, told_without_values

_PROBLEMS_TOLD = 3
_LONGEST_PLACE = 100
_log = logging.getLogger(__name__)


def error_reply(status: int, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": message.encode(errors="replace").decode()}, status, headers)


async def json_only(request: Request) -> None:
    """A dependency for the routes that take JSON. A form on another site cannot send this type."""
    if request.headers.get("Content-Type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Send JSON, with `Content-Type: application/json`.")


async def reply_to(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, Refusal):
        return error_reply(error.status_code, str(error.detail), error.headers)
    if isinstance(error, RequestValidationError):
        return error_reply(HTTPStatus.BAD_REQUEST, " ".join(map(_describe, error.errors()[:_PROBLEMS_TOLD])))
    if isinstance(error, PipelineError):
        return error_reply(HTTPStatus.CONFLICT, str(error))
    if message := fault_message(error):
        return error_reply(HTTPStatus.SERVICE_UNAVAILABLE, message)
    _log.error("A request failed. %s", told_without_values(error))
    return error_reply(HTTPStatus.INTERNAL_SERVER_ERROR, "This is a fault in em-pipeline. The server's log says where.")


def _describe(problem: Mapping[str, Any]) -> str:
    """Names the place and the rule that it breaks, but not the value."""
    if problem["type"] == "json_invalid":
        return f"The body is not JSON: see character {problem['loc'][-1]}."
    place = ".".join(map(str, problem["loc"][1:] or problem["loc"]))[:_LONGEST_PLACE]
    if problem["type"] == "missing":
        return f"`{place}` is missing."
    return f"`{place}`: {problem['msg'].removeprefix('Value error, ').rstrip('.')}."

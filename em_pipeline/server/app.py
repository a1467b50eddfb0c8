"""The service as an application: its routes, who may call them, and the status that each error gets."""

from http import HTTPStatus
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request
from fastapi.middleware import Middleware
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer

from em_pipeline.core.errors import PipelineError
from em_pipeline.engine.live.errors import GoneError, NotNowError, UnknownError
from em_pipeline.server import reconciling, routes
from em_pipeline.server.access import Access
from em_pipeline.server.bodies import LONGEST_BODY
from em_pipeline.server.messages import Error
from em_pipeline.server.service import Service
from em_pipeline.web.app import guarded_app
from em_pipeline.web.callers import LOOPBACK_ORIGIN
from em_pipeline.web.errors import error_reply

STATUSES: dict[type[Exception], HTTPStatus] = {
    UnknownError: HTTPStatus.NOT_FOUND,
    GoneError: HTTPStatus.GONE,
    NotNowError: HTTPStatus.SERVICE_UNAVAILABLE,
}


def service_app(service: Service, access: Access) -> FastAPI:
    cors = Middleware(
        CORSMiddleware,
        allow_origins=list(access.callers.origins),
        allow_origin_regex=LOOPBACK_ORIGIN,
        allow_methods=["GET", "POST", "PUT", "DELETE"],
        allow_headers=["Authorization", "Content-Type"],
    )
    app = guarded_app(
        access.callers,
        LONGEST_BODY,
        title="em-pipeline",
        summary="Resolves records as they happen, with the answers that a run would give.",
        version=version("em-pipeline"),
        middleware=[cors],
        responses={"4XX": {"model": Error}, "5XX": {"model": Error}},
    )
    app.add_exception_handler(PipelineError, _refusal)
    app.state.service, app.state.access = service, access
    described = HTTPBearer(auto_error=False)  # only so that /openapi.json tells of the token
    app.include_router(routes.records, dependencies=[Depends(described), Depends(access.check)] if access.token else [])
    app.include_router(routes.health)
    app.include_router(reconciling.router)
    return app


async def _refusal(_: Request, error: Exception) -> JSONResponse:
    return error_reply(STATUSES.get(type(error), HTTPStatus.BAD_REQUEST), str(error))

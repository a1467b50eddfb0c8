"""/reconcile: version 0.2 of the Reconciliation Service API, through which OpenRefine matches a column.

It has the manifest, queries, suggested properties and data extension. There is no JSONP, which any site could read.
"""

import asyncio
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, HTTPException, Request

from em_pipeline.core.errors import PipelineError
from em_pipeline.resolving.prospects import scored_records
from em_pipeline.server import candidates
from em_pipeline.server.bodies import parsed
from em_pipeline.server.candidates import ENTITY_TYPE, Extension, Queries, Query
from em_pipeline.server.messages import body
from em_pipeline.server.reader import Question
from em_pipeline.server.routes import service_of
from em_pipeline.server.service import Service

MOST_QUERIES = 50
QUERIES_A_TURN = 10  # so that a batch does not hold up other callers for long
MOST_EXTENDED = 500  # entities
FORM = {"type": "object", "properties": {"queries": {"type": "string"}, "extend": {"type": "string"}}}
router = APIRouter(prefix="/reconcile")


async def _authorized(request: Request) -> None:
    await request.app.state.access.check(request)


@router.get("")
async def reconcile_by_address(request: Request, queries: str | None = None, extend: str | None = None) -> dict:
    """The manifest, which needs no token. With `queries` or `extend`, as POST."""
    return _manifest(request) if queries is None and extend is None else await _answer(request, queries, extend)


@router.post("", openapi_extra=body(FORM, "application/x-www-form-urlencoded"))
async def reconcile(request: Request) -> dict:
    """Candidates for a batch of `queries`, or golden values for the entities in `extend`."""
    try:
        form = {**request.query_params, **dict(parse_qsl((await request.body()).decode(), errors="strict"))}
    except UnicodeDecodeError:
        raise PipelineError("The form is not UTF-8.") from None
    return await _answer(request, form.get("queries"), form.get("extend"))


@router.get("/suggest/property", dependencies=[Depends(_authorized)])
async def suggest_property(request: Request, prefix: str = "") -> dict:
    """The compared columns whose names hold this text."""
    columns = await service_of(request).read(lambda view: list(dict.fromkeys(name for _, name in view.lookup.columns)))
    return {"result": _properties([column for column in columns if prefix.casefold() in column.casefold()])}


@router.get("/properties", dependencies=[Depends(_authorized)])
async def propose_properties(request: Request) -> dict:
    """The golden columns."""
    columns = await service_of(request).read(lambda view: view.state.golden.columns)
    return {"type": ENTITY_TYPE["id"], "properties": _properties(columns)}


def _manifest(request: Request) -> dict[str, Any]:
    service, endpoint = str(request.base_url), str(request.url_for("reconcile"))
    manifest = {
        "versions": ["0.2"],
        "name": f"{service_of(request).live.view.published.project.name} (em-pipeline)",
        "identifierSpace": f"{service}entities/",
        "schemaSpace": f"{service}openapi.json",
        "defaultTypes": [ENTITY_TYPE],
        "view": {"url": service + "entities/{{id}}"},
        "batchSize": MOST_QUERIES,
        "suggest": {"property": {"service_url": endpoint, "service_path": "/suggest/property"}},
        "extend": {"propose_properties": {"service_url": endpoint, "service_path": "/properties"}},
    }
    return manifest | ({"authentication": {"type": "basic"}} if request.app.state.access.token else {})


async def _answer(request: Request, queries: str | None, extend: str | None) -> dict[str, Any]:
    await _authorized(request)
    read = service_of(request).read
    if queries is not None:
        batch = parsed(Queries, queries, "`queries`").root
        _check_size(len(batch), MOST_QUERIES, "queries")
        return await _results(service_of(request), batch)
    if extend is not None:
        wanted = parsed(Extension, extend, "`extend`")
        _check_size(len(wanted.ids), MOST_EXTENDED, "ids")
        columns = [one.id for one in wanted.properties]
        rows = {id: await read(partial(candidates.golden_values, id, columns)) for id in wanted.ids}
        return {"meta": _properties(columns), "rows": rows}
    raise PipelineError("Send a form with `queries` or `extend`, as application/x-www-form-urlencoded.")


async def _results(service: Service, batch: dict[str, Query]) -> dict[str, Any]:
    """A name alone is seldom enough for a match, so the nearest entities are offered whatever their scores."""
    view, answers = await service.view(), []
    questions = [Question(candidates.record_of(query, view), None, scored_records) for query in batch.values()]
    for start in range(0, len(questions), QUERIES_A_TURN):
        answers += await asyncio.gather(*map(service.look_up, questions[start : start + QUERIES_A_TURN]))
    return {
        name: {"result": await service.read(partial(candidates.offered, answer, query.limit))}
        for (name, query), answer in zip(batch.items(), answers, strict=True)
    }


def _check_size(count: int, most: int, of: str) -> None:
    if count > most:
        raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"A batch may hold at most {most} {of}.")


def _properties(columns: list[str]) -> list[dict[str, str]]:
    return [{"id": column, "name": column} for column in columns]

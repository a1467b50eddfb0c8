"""The requests about records and entities."""

from fastapi import APIRouter, Request

from em_pipeline.engine.live import project
from em_pipeline.engine.live.view import Record
from em_pipeline.resolving.prospects import possible_records
from em_pipeline.server.bodies import json_object, parsed, record_in
from em_pipeline.server.messages import RECORD, Answer, Health, Match, Merged, Stored, Written, body
from em_pipeline.server.reader import Question
from em_pipeline.server.service import Service

RECORD_PATH = "/records/{source}/{id:path}"  # an id may hold a slash
records, health = APIRouter(), APIRouter()


def service_of(request: Request) -> Service:
    return request.app.state.service


@records.post("/match", openapi_extra=body(Match.model_json_schema()))
async def match(request: Request) -> Answer:
    """The entities that a record would join. Nothing is changed."""
    sent = parsed(Match, await request.body())
    question = Question(record_in(sent.record), sent.source, possible_records)
    entities, possible = await service_of(request).look_up(question)
    return Answer(entities=entities.to_dict("records"), possible=possible.to_dict("records"))


@records.put(RECORD_PATH, openapi_extra=body(RECORD))
async def put_record(request: Request, source: str, id: str) -> Written:
    """Adds the record, or replaces the whole of it. The reply comes once the write is on the disk."""
    return await _written(request, project.Request(source, id, record_in(json_object(await request.body()))))


@records.delete(RECORD_PATH)
async def delete_record(request: Request, source: str, id: str) -> Written:
    """Removes the record from every result. The reply has the entity that it was in."""
    return await _written(request, project.Request(source, id, None))


@records.get(RECORD_PATH)
async def get_record(request: Request, source: str, id: str) -> Stored:
    """The record, and the entity that it is in now."""
    return _stored(await service_of(request).read(lambda view: view.record(source, id)))


@records.get("/entities/{id}")
async def get_entity(request: Request, id: int) -> Merged:
    """The entity's golden record and members. An id that was merged away leads to its successor."""
    entity = await service_of(request).read(lambda view: view.entity(id))
    return Merged(entity_id=entity.entity_id, golden=entity.golden, members=list(map(_stored, entity.members)))


@health.get("/health")
async def get_health(request: Request) -> Health:
    """Whether the service answers, and how far it is ahead of the published results. It needs no token."""
    service = service_of(request)
    view = await service.view()
    return Health(
        status="behind" if service.writer.is_stuck or service.publisher.is_stuck else "ok",
        generation=view.published.manifest.generation,
        unpublished=view.unpublished,
    )


async def _written(request: Request, write: project.Request) -> Written:
    receipt = await service_of(request).write(write)
    return Written(source=write.source, id=write.id, **receipt._asdict())


def _stored(record: Record) -> Stored:
    return Stored(entity_id=record.entity_id, source=record.source, id=record.id, record=record.values)

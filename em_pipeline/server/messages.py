"""What is sent and what is replied, as /openapi.json describes it."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

RECORD = {"type": "object", "description": "Each column's value. A column that is left out is blank."}


class Match(BaseModel):
    model_config = ConfigDict(extra="forbid")

    record: dict[str, Any] = Field(description="Each column's value. The more are given, the surer the answer.")
    source: str | None = Field(default=None, description="Whose columns these are. Every source is searched.")


class Found(BaseModel):
    """An entity, with the score and the key of its closest record."""

    entity_id: int
    score: float
    source: str
    id: str


class Possible(Found):
    reason: str


class Answer(BaseModel):
    entities: list[Found] = Field(description="Those that the record would join, the likeliest first.")
    possible: list[Possible] = Field(description="Those near the threshold, or held apart by a rule.")


class Key(BaseModel):
    entity_id: int
    source: str
    id: str


class Written(Key):
    outcome: Literal["added", "replaced", "unchanged", "deleted"]


class Stored(Key):
    record: dict[str, str]


class Merged(BaseModel):
    entity_id: int = Field(description="The successor's, if the id that was asked for has ended.")
    golden: dict[str, Any] = Field(description="Its row of golden.csv.")
    members: list[Stored]


class Health(BaseModel):
    status: Literal["ok", "behind"] = Field(description="`behind` while writes cannot be published. The log says why.")
    generation: int = Field(description="Of the published results that the answers build on.")
    unpublished: int = Field(description="Acknowledged writes that those results lack.")


class Error(BaseModel):
    error: str


def body(schema: dict[str, Any], media_type: str = "application/json") -> dict[str, Any]:
    """For the description of a route that reads its body by itself."""
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}

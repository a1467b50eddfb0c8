"""Every key of pipeline.yaml, with its default. Paths are relative to the project folder."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    ByteSize,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    WrapValidator,
    field_validator,
    model_validator,
)

from em_pipeline.config.golden import GoldenSettings
from em_pipeline.config.graph import GraphSection
from em_pipeline.config.increments import InboxSettings, KafkaSettings
from em_pipeline.config.matching import MatchingSettings
from em_pipeline.config.places import Address, NotAUrl, PathOrAddress, not_a_url
from em_pipeline.config.section import Section
from em_pipeline.config.service import ServiceSettings
from em_pipeline.core.addresses import is_address

LEAST_MEMORY = 500_000_000


def _usable_name(name: str) -> str:
    if not re.fullmatch(r"[^./\\:\x00-\x1f][^/\\:\x00-\x1f]*", name):
        raise ValueError("a source's name becomes a file name, so it cannot start with a dot or hold / \\ or :")
    return name


def _usable_memory(given: Any, parsed: Callable[[Any], int]) -> int:
    """Also as Kubernetes writes it: 4Gi."""
    with suppress(ValidationError):
        if (size := parsed(re.sub("i$", "iB", str(given)))) >= LEAST_MEMORY:
            return size
    raise ValueError("give a size of 500MB or more, with its unit, such as 4GB")


def identifier(name: str) -> str:
    """The name as Dagster accepts it, in ASCII letters, digits and underscores."""
    return re.sub(r"[^A-Za-z0-9_]", lambda found: "_" if found[0].isascii() else f"u{ord(found[0]):x}", name)


class Expectation(BaseModel):
    """One of Great Expectations' expectations. The keys that are not listed here are its arguments."""

    model_config = ConfigDict(extra="allow", frozen=True)

    type: str
    severity: Literal["blocking", "warning"] = "blocking"


class Source(Section):
    path: PathOrAddress | None = None  # a file or a glob
    url: str | None = Field(default=None, repr=False)
    table: str | None = None
    query: str | None = None
    asset: NotAUrl | None = None  # the key of a Dagster asset that gives a pandas frame
    id: str | None = None
    encoding: str | None = None  # of text files that are not Unicode
    sheet: str | None = Field(default=None, coerce_numbers_to_str=True)
    expectations: list[Expectation] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value

    @field_validator("encoding")
    @classmethod
    def _is_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except (LookupError, ValueError):
            raise ValueError("give an encoding's name, such as windows-1250") from None
        return encoding

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if sum(origin is not None for origin in (self.path, self.url, self.asset)) != 1:
            raise ValueError("give exactly one of path, url and asset")
        if (self.table is not None) + (self.query is not None) != (self.url is not None):
            raise ValueError("a url goes with exactly one of table and query")
        return self


class Outputs(Section):
    """Where the results go beside output/: to a database as tables, and to a bucket as files."""

    url: str | None = Field(default=None, repr=False)
    path: Address | None = None
    database_schema: str | None = Field(default=None, alias="schema")
    prefix: str = "em_"

    @model_validator(mode="after")
    def _has_a_target(self) -> Self:
        if not (self.url or self.path):
            raise ValueError("give a url, a path or both")
        if self.url and is_address(self.url):
            raise ValueError("`url` is for a database. A bucket's address goes under `path`")
        return self


class Schedule(Section):
    enabled: bool = True
    cron: str = "0 2 * * *"
    timezone: str = "UTC"

    @field_validator("timezone")
    @classmethod
    def _is_timezone(cls, timezone: str) -> str:
        if timezone != "UTC" and timezone not in available_timezones():
            raise ValueError("give a time zone's name, such as Europe/Paris")
        return timezone


class Guards(Section):
    """How far a run may differ from the last published one before it needs `--accept`."""

    max_rows_lost: float = Field(default=0.2, ge=0, le=1)
    max_ids_replaced: float = Field(default=0.2, ge=0, le=1)
    max_match_rate_lost: float = Field(default=0.5, ge=0, le=1)
    max_entity_growth: float = Field(default=3, ge=1)


class DagsterSettings(Section):
    postgres_url: str | None = Field(default=None, repr=False)
    keep_runs: int = Field(default=100, ge=1)


class Config(Section):
    sources: dict[Annotated[str, AfterValidator(_usable_name)], Source] = Field(min_length=1)
    labels: list[PathOrAddress] = Field(default_factory=list)
    matching: MatchingSettings = MatchingSettings()
    golden: GoldenSettings = GoldenSettings()
    # The share of records that may change before the models are fitted again.
    max_drift: float = Field(default=0.2, ge=0)
    outputs: Outputs | None = None
    storage: Address | None = None  # unset: the project folder
    schedule: Schedule = Schedule()
    inbox: InboxSettings = InboxSettings()
    kafka: KafkaSettings | None = None
    service: ServiceSettings = ServiceSettings()
    graph: GraphSection = GraphSection()
    guards: Guards = Guards()
    dagster: DagsterSettings = DagsterSettings()
    memory: Annotated[ByteSize, WrapValidator(_usable_memory)] | None = None  # unset: the machine's, or its container's
    dask_scheduler: str | None = None

    @field_validator("labels", mode="before")
    @classmethod
    def _from_one_file(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("matching")
    @classmethod
    def _names_no_url(cls, matching: MatchingSettings) -> MatchingSettings:
        for folder in filter(None, [matching.encoder, matching.prior]):
            not_a_url(folder)
        return matching

    @field_validator("matching")
    @classmethod
    def _has_its_reference(cls, matching: MatchingSettings, earlier: ValidationInfo) -> MatchingSettings:
        if matching.reference is None or not (sources := list(earlier.data.get("sources", []))):
            return matching
        if matching.reference not in sources:
            raise ValueError(f"the reference {matching.reference!r} is not one of the sources: {', '.join(sources)}")
        if len(sources) == 1:
            raise ValueError(f"there is no other source to look up in the reference {matching.reference!r}")
        return matching

    @field_validator("sources")
    @classmethod
    def _are_distinct(cls, sources: dict[str, Source]) -> dict[str, Source]:
        seen: dict[str, str] = {}
        for name in sources:
            if (other := seen.setdefault(identifier(name).lower(), name)) != name:
                raise ValueError(f"the names {other!r} and {name!r} differ only in letter case or punctuation")
        return sources

"""The `inbox` and `kafka` sections of pipeline.yaml."""

from pydantic import Field

from em_pipeline.config.places import Address
from em_pipeline.config.section import Section


class InboxSettings(Section):
    enabled: bool = True
    path: Address | None = None  # watched beside the project's own inbox/
    poll_seconds: int = Field(default=10, ge=1)
    # How long a file must have been left alone before it is taken.
    settle_seconds: float = Field(default=5, ge=0)


class KafkaSettings(Section):
    servers: str
    topics: dict[str, str] = Field(min_length=1)  # by source
    group: str | None = None  # under which offsets are committed; unset: em-pipeline-<project's name>
    # A partition is cut when it has this many records, or when its first one has waited this long.
    records: int = Field(default=1000, ge=1)
    seconds: float = Field(default=60, gt=0)
    # librdkafka's own settings, such as security.protocol.
    client: dict[str, str | int | bool] = Field(default_factory=dict, repr=False)

"""The `service` section of pipeline.yaml."""

import re

from pydantic import Field, field_validator

from em_pipeline.config.section import Section


class ServiceSettings(Section):
    publish_seconds: float = Field(default=20, ge=0)  # the least time from one batch of writes to the next
    hosts: list[str] = Field(default_factory=list)  # names that callers use for the server, beside its address
    origins: list[str] = Field(default_factory=list)  # sites whose pages may call it, beside those on loopback
    name_field: str | None = None  # what a reconciliation query's text is compared with

    @field_validator("origins")
    @classmethod
    def _are_origins(cls, origins: list[str]) -> list[str]:
        if not all(re.fullmatch(r"https?://[^/*\s@]+/?", origin) for origin in origins):
            raise ValueError("give each site's scheme and name, such as https://crm.example, with no path and no *")
        return [origin.lower().removesuffix("/") for origin in origins]

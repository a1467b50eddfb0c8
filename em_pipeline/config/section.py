"""What all parts of pipeline.yaml have in common."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A part of pipeline.yaml: a key that it does not know is a mistake."""

    model_config = ConfigDict(extra="forbid", frozen=True)

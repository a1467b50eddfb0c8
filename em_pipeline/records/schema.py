"""What a project's columns mean: its fields, how each source's columns are read, and the parts that are compared."""

from functools import cached_property

from pydantic import BaseModel

from em_pipeline.config.matching import KindName
from em_pipeline.records.kinds.kind import Part, Reading


class Field(BaseModel):
    """One thing that records say, such as a name, in any number of columns of each source."""

    name: str
    kind: KindName
    readings: dict[str, Reading]  # by source
    parts: dict[str, Part]
    romanized: bool = False  # other scripts are transliterated, to meet the Latin values beside them
    currency: str | None = None  # the code of the one that most amounts are in
    blanks: list[str] = []  # cells that the user says mean nothing, as clean text
    defaults: dict[str, list[str]] = {}  # by part: values that stand in for a missing one, or belong to a whole group

    @property
    def columns(self) -> dict[str, list[str]]:
        return {source: list(reading.roles) for source, reading in self.readings.items()}


class Schema(BaseModel):
    fields: list[Field]
    # Columns that hold the very same thing, one from a source. Golden records merge these, and not whole fields.
    counterparts: dict[str, dict[str, str]]

    @cached_property
    def parts(self) -> list[tuple[Field, str]]:
        """Every field's parts. Elsewhere a part goes by its number in this list."""
        return [(field, name) for field in self.fields for name in field.parts]

    def columns_of(self, source: str) -> list[str]:
        """Those that are compared."""
        return list(dict.fromkeys(column for field in self.fields for column in field.columns.get(source, [])))

    def parts_of(self, field: Field) -> list[int]:
        return [number for number, (owner, _) in enumerate(self.parts) if owner is field]

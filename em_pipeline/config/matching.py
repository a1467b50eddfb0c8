"""The `matching` section of pipeline.yaml. Every default suits every data set."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from em_pipeline.config.section import Section

KindName = Literal[
    "person", "organization", "affiliation", "address", "email", "phone", "product", "category",
    "name", "text", "code", "number", "date", "coordinate",
]  # fmt: skip
Written = Annotated[str, BeforeValidator(str)]  # YAML reads 1970-01-01 as a date, and 0 as a number
RULES = {"same_if", "must_agree"}  # the settings that no model depends on


class FieldSettings(Section):
    """Overrides what was worked out about one compared field."""

    kind: KindName | None = None
    # Source to column or columns. A source that is not listed uses its column with the field's name, if it has one.
    columns: dict[str, str | list[str]] = {}
    # Values that mean that there is none.
    blanks: list[Written] = []

    def columns_of(self, source: str) -> list[str]:
        columns = self.columns.get(source, [])
        return [columns] if isinstance(columns, str) else columns


class MatchingSettings(Section):
    method: Literal["default", "em-join"] = "default"
    # A sentence-transformer's name or folder. Unset: the static encoder, or the paper's model for em-join.
    encoder: str | None = None
    epochs: int | None = Field(default=None, ge=0)
    # At most one of these three. Unset: the threshold with the best F1.
    threshold: float | None = Field(default=None, ge=0, le=1)
    precision: float | None = Field(default=None, gt=0, le=1)
    recall: float | None = Field(default=None, gt=0, le=1)
    # Also look for duplicates inside each of several sources. A single source is always deduplicated.
    deduplicate: bool = False
    # Source to whether it holds duplicates of its own. A source that is not listed is worked out.
    duplicates: dict[str, bool] = {}
    # Records that agree on every field of one list are one entity.
    same_if: list[Annotated[list[Written], Field(min_length=1)]] = []
    # No entity holds two different values of one of these fields. A blank agrees with anything.
    must_agree: list[Written] = []
    # A clean list, which the other sources are looked up in. Its own records never merge.
    reference: str | None = None
    fields: dict[str, FieldSettings] = {}
    # Columns that are never evidence, each as `column` or `source.column`.
    ignore: list[str] = []
    # A folder of networks from benchmarks/train_prior.py, in place of the shipped ones.
    prior: str | None = None

    @field_validator("same_if", mode="before")
    @classmethod
    def _is_a_list_of_lists(cls, rules: Any) -> Any:
        if not isinstance(rules, list | tuple) or any(isinstance(rule, str) for rule in rules):
            raise ValueError("give a list of lists: [[a, b]] if both fields must be equal, [[a], [b]] if either may")
        return rules

    @model_validator(mode="after")
    def _has_one_goal(self) -> Self:
        if sum(goal is not None for goal in (self.threshold, self.precision, self.recall)) > 1:
            raise ValueError("give only one of threshold, precision and recall")
        return self

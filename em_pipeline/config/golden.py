"""The `golden` section of pipeline.yaml."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from em_pipeline.config.section import Section

Rule = Literal["most_common", "longest", "newest", "preferred_source", "all"]


class GoldenSettings(Section):
    default: Rule = "most_common"
    # Column to rule. A column goes by its name in the golden records or in any source.
    rules: dict[str, Rule] = Field(default_factory=dict)
    # Lists of columns that are taken from one record, beside the addresses and names that are found.
    together: list[Annotated[list[str], Field(min_length=1)]] = Field(default_factory=list)
    # The column that says how new a record is.
    date_column: str | None = None
    # Best first. Sources that are not listed come last.
    preferred_sources: list[str] = Field(default_factory=list)

    @field_validator("together", mode="before")
    @classmethod
    def _is_a_list_of_lists(cls, groups: Any) -> Any:
        if not isinstance(groups, list | tuple) or any(isinstance(group, str) for group in groups):
            raise ValueError("give a list of lists, as in [[street, city, postcode]]")
        return groups

    @model_validator(mode="after")
    def _rules_have_what_they_need(self) -> Self:
        used = {self.default, *self.rules.values()}
        if "newest" in used and self.date_column is None:
            raise ValueError("the rule newest needs date_column, the column that dates each record")
        if "preferred_source" in used and not self.preferred_sources:
            raise ValueError("the rule preferred_source needs preferred_sources, a list of sources with the best first")
        return self

    def trusting(self, reference: str | None) -> Self:
        """A reference list is clean, so its values win unless these settings say otherwise."""
        if reference is None:
            return self
        preferring = {"default": "preferred_source", "preferred_sources": [reference]}
        return self.model_copy(update={key: preferring[key] for key in preferring.keys() - self.model_fields_set})

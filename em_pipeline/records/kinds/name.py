"""Short text of no other kind: a title, a town, a list of authors."""

from em_pipeline.records.kinds.kind import WHOLE, Cell, Kind, Part, Reading, Sample, Values
from em_pipeline.records.prose import prose
from em_pipeline.records.text import joined

_TITLE_HEADERS = "^(?:\\w+ )?\\w*(?:name|title|titel|titre|nombre)$"


class Name(Kind):
    label = "short text"
    is_wording = True

    def role(self, column: Sample) -> str | None:
        return WHOLE

    def parts(self, columns: dict[Sample, str]) -> dict[str, Part]:
        is_title = any(column.is_called(_TITLE_HEADERS) for column in columns)
        return {WHOLE: Part("title" if is_title else "wording")}

    def read(self, cells: list[Cell], reading: Reading) -> dict[str, Values]:
        return {WHOLE: Values(prose(joined([cell.values for cell in cells])))}

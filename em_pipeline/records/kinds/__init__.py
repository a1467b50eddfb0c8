"""The kinds of field. Each is one file, behind the protocol in kind.py."""

from em_pipeline.config.matching import KindName
from em_pipeline.records.kinds.address import Address
from em_pipeline.records.kinds.affiliation import Affiliation
from em_pipeline.records.kinds.category import Category
from em_pipeline.records.kinds.code import Code
from em_pipeline.records.kinds.coordinate import Coordinate
from em_pipeline.records.kinds.date import Date
from em_pipeline.records.kinds.email import Email
from em_pipeline.records.kinds.kind import Kind, Sample
from em_pipeline.records.kinds.name import Name
from em_pipeline.records.kinds.number import Number
from em_pipeline.records.kinds.organization import Organization
from em_pipeline.records.kinds.person import Person
from em_pipeline.records.kinds.phone import Phone
from em_pipeline.records.kinds.product import Product
from em_pipeline.records.kinds.text import Text

# A column is of the first kind that recognises it.
KINDS: dict[KindName, Kind] = {
    "email": Email(),
    "phone": Phone(),
    "date": Date(),
    "affiliation": Affiliation(),
    "address": Address(),
    "organization": Organization(),
    "person": Person(),
    "coordinate": Coordinate(),
    "category": Category(),
    "number": Number(),
    "product": Product(),
    "text": Text(),
    "code": Code(),
    "name": Name(),
}
# A next of kin's name and phone say little of who the record is.
ANOTHER_PARTY = "kin|spouse|guardian|parent|emergency|mother|father|doctor|gp|manager|agent|director|referrer"
_PLAIN: list[KindName] = ["category", "number", "text", "code", "name"]


def recognise(column: Sample) -> tuple[KindName, str]:
    """The column's kind, and its role in a field of that kind."""
    kinds = {name: KINDS[name] for name in _PLAIN} if column.is_called(ANOTHER_PARTY) else KINDS
    return next((name, role) for name, kind in kinds.items() if (role := kind.role(column)))

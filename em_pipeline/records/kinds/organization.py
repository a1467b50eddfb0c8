"""Names of companies and institutions: the legal form is set aside, and an acronym stands for its words."""

import re
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from cleanco.termdata import terms_by_country, terms_by_type

from em_pipeline.records.kinds.kind import WHOLE, Cell, Differing, Part, Reading, Sample, Values
from em_pipeline.records.kinds.name import Name
from em_pipeline.records.prose import prose
from em_pipeline.records.text import extracted, having, respelt, spaced, without

_HEADERS = (
    "company|organi[sz]ation|org|business|employer|vendor|supplier|firm|firma|manufacturer|institution|empresa|societe"
)
_SHARE_WITH_FORMS = 0.15
_COMMON_FORMS = r" (?:inc|ltd|llc|corp|co|gmbh|plc|limited|company|corporation|incorporated|sa|bv|srl|ag)$"
_MOST_WORDS = 8
# cleanco lists the short forms. These are what they stand for.
_SPELT_OUT = {
    "limited liability company": "llc",
    "limited liability partnership": "llp",
    "limited partnership": "lp",
    "public limited company": "plc",
    "gesellschaft mit beschrankter haftung": "gmbh",
    "aktiengesellschaft": "ag",
    "societe anonyme": "sa",
    "sociedad anonima": "sa",
    "sociedad limitada": "sl",
    "besloten vennootschap": "bv",
    "proprietary": "pty",
    "private": "pvt",
    "limited": "ltd",
    "incorporated": "inc",
    "corporation": "corp",
    "company": "co",
    "cooperative": "coop",
    "pl": "pty ltd",
}
_SMALL_WORDS = r"\b(?:the|of|and|for|de|du|des|der|und)\b"
_FEWEST_INITIALS = 3
_ACRONYM_SIMILARITY = 0.8


@cache
def _legal_form() -> str:
    """A pattern for the legal forms that end a name."""
    listed = [term for terms in (*terms_by_type.values(), *terms_by_country.values()) for term in terms]
    forms = {*spaced(prose(pa.array(listed, pa.large_string()))).to_pylist(), *_SPELT_OUT, *_SPELT_OUT.values()}
    return f"(?: (?:{'|'.join(sorted(map(re.escape, forms - {''})))}))+$"


def _initials(names: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(without(names, _SMALL_WORDS), r"(\S)\S*\s*", r"\1")


class Organization(Name):
    label = "organization"

    def role(self, column: Sample) -> str | None:
        if column.share("[a-z]{2}") < 0.5 or column.mean_count(" ") >= _MOST_WORDS:
            return None
        is_named = column.is_called(f"(?:{_HEADERS})(?: name)?$")
        return WHOLE if is_named or column.share(_COMMON_FORMS) >= _SHARE_WITH_FORMS else None

    def parts(self, columns: dict[Sample, str]) -> dict[str, Part]:
        return {WHOLE: Part("organization"), "legal form": Part("legal_form")}

    def read(self, cells: list[Cell], reading: Reading) -> dict[str, Values]:
        text = without(spaced(super().read(cells, reading)[WHOLE].text), r"^the |\bthe$")
        names = without(text, _legal_form())
        forms = extracted(text, f"(?P<it>{_legal_form()})")
        for words, short in _SPELT_OUT.items():
            if " " in words:
                forms = pc.replace_substring(forms, words, short)
        forms = respelt(pc.utf8_trim_whitespace(forms), _SPELT_OUT)
        initials = _initials(names)
        acronyms = pc.if_else(having(initials, f"^[a-z]{{{_FEWEST_INITIALS},}}$"), initials, "")
        return {WHOLE: Values(names, search_keys=acronyms), "legal form": Values(forms)}

    def similarity(self, part: str, pairs: Differing) -> np.ndarray:
        one, other = (pa.array(names, pa.large_string()) for names in (pairs.one, pairs.other))
        is_acronym = pc.or_(pc.equal(_initials(one), other), pc.equal(one, _initials(other)))
        return np.where(is_acronym, _ACRONYM_SIMILARITY, super().similarity(part, pairs))

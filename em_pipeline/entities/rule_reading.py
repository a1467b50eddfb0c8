"""A field's cells as rules read them.

Scores measure likeness, so their reading may blur a small difference or keep one. A rule asks for equality, and its
verdict is final.
"""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from em_pipeline.entities.rulebook import RuleField
from em_pipeline.records.fillers import FILLER_MAILBOX
from em_pipeline.records.kinds.email import without_tags
from em_pipeline.records.kinds.kind import WHOLE
from em_pipeline.records.reading import read_field
from em_pipeline.records.text import among, arrow_strings, changed, clean, having, joined

_BETWEEN_MAILBOXES = r"[\s,;<>]+"
_AROUND_A_MAILBOX = ".'\"()"

Parts = list[pa.Array]  # of one field, with a text a record


def read_for_rules(rule_field: RuleField, source: str, cells: Mapping[str, pa.Array]) -> Parts:
    field = rule_field.field
    if field.kind == "email":
        return [_mailboxes(rule_field, joined(list(cells.values())))]
    texts = [arrow_strings(part.text) for part in read_field(field, source, cells).parts]
    return [
        _with_words_sorted(text) if part.meaning == "street" else text
        for part, text in zip(field.parts.values(), texts, strict=True)
    ]


def _mailboxes(rule_field: RuleField, written: pa.Array) -> pa.Array:
    """With their punctuation, since ann.lee@ and ann_lee@ are two people's. "none" and "none@" are no mailbox."""
    lists = pc.split_pattern_regex(without_tags(pc.utf8_lower(written)), _BETWEEN_MAILBOXES)
    words = pc.utf8_trim(lists.flatten(), _AROUND_A_MAILBOX)
    cleaned = clean(words)  # the form in which blanks and defaults are known
    mailboxes = pc.if_else(having(words, ".@.") & ~having(words, FILLER_MAILBOX), words, "")
    mailboxes = pc.if_else(among(cleaned, rule_field.defaults), cleaned, mailboxes)
    mailboxes = pc.if_else(among(cleaned, rule_field.field.defaults.get(WHOLE, [])), "", mailboxes)
    return pc.binary_join(pa.LargeListArray.from_arrays(lists.offsets, mailboxes), pa.scalar(" ", mailboxes.type))


def _with_words_sorted(streets: pa.Array) -> pa.Array:
    """A street runs on to its town and postcode, which sources write in different orders."""
    return changed(streets, having(streets, " "), lambda street: " ".join(sorted(street.split())))

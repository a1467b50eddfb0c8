"""What people type where a form demands a number or an e-mail address. It is nobody's, however few records hold it."""

import numpy as np
import pyarrow as pa

from em_pipeline.records.kinds.code import code_text
from em_pipeline.records.text import among, having

MEANINGS_WITH_FILLERS = ("identifier", "phone")
# As a code is read.
FILLERS = [
    "0",
    *("9" * length for length in range(7, 21)),
    *("x" * length for length in range(1, 21)),
    *("pending", "appliedfor", "exempt", "refused", "notprovided", "notapplicable", "tba", "tbc", "tbd"),
]
FILLER_MAILBOX = r"^(?:none|unknown|test|null|n/a|xx+|no[-_.]?(?:e?mail|reply)|do[-_.]?not[-_.]?reply)@|^n[ao]@n[ao]\."


def are_fillers(written: pa.Array) -> np.ndarray:
    found = having(written, r"^[^1-8]+$")  # the others need not be read
    found[found] = among(code_text(written.filter(found)), FILLERS)
    return found

"""Terms that near values share although their texts differ, so that search finds a near amount or date."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from em_pipeline.records.text import joined

MARK = "~"  # starts a band's key. Clean text never holds it


def bands(positions: np.ndarray) -> pa.Array:
    """Two overlapping bands, each one unit wide: positions under half a unit apart share at least one."""
    known = np.isfinite(positions)
    keys = []
    for name, offset in (("a", 0), ("b", 0.5)):
        numbers = pa.array(np.floor(np.where(known, positions, 0) + offset).astype(np.int64)).cast(pa.large_string())
        keys.append(pc.utf8_replace_slice(pc.replace_substring(numbers, "-", "m"), 0, 0, MARK + name))
    return pc.if_else(known, joined(keys), "")


def of_part(keys: pa.Array, number: int) -> pa.Array:
    """One part's bands are not another's."""
    return pc.replace_substring(keys, MARK, f"{MARK}{number}")

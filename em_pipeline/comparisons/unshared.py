"""Further measurements that pay only with labels, which can teach what each side's leftovers mean."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from em_pipeline.core.pairs import Measure, Positions
from em_pipeline.core.sharding import Columns
from em_pipeline.core.sparse import incidence, row_sums, with_data
from em_pipeline.records.terms import Terms
from em_pipeline.records.text import split


def _parts(words: pa.Array) -> dict[str, pa.Array]:
    """The runs of digits in each word, so that "v5" meets "5" and "8gb" meets "8", and the stems of the others."""
    digits = pc.utf8_trim(pc.replace_substring_regex(words, r"\D+", " "), " ")
    letters = pc.utf8_trim(pc.replace_substring_regex(words, r"\d+", " "), " ")
    return {
        "digits": split(pc.replace_substring_regex(digits, r"\b(?:20|19)?0*(\d+)", r"\1")),
        "stems": split(pc.replace_substring_regex(letters, r"(\S{4})\S+", r"\1")),
    }


def unshared_terms(terms: Terms) -> Measure:
    words = terms.words.vectors
    bags = {name: words @ incidence(parts)[0] for name, parts in _parts(terms.words.vocabulary).items()}
    bags |= {"words": words, "trigrams": terms.trigrams.vectors}

    def measure(left: Positions, right: Positions) -> Columns:
        features = {}
        for name, bag in bags.items():
            rows = {"left": bag[left], "right": bag[right]}
            for (side, own), other in zip(rows.items(), reversed(rows.values()), strict=True):
                alone = own - own.multiply(with_data(other, np.ones_like(other.data)))
                features[f"{name}_only_{side}"] = row_sums(alone, alone.data) / (row_sums(own, own.data) + 1e-6)
                features[f"{name}_count_only_{side}"] = np.diff(alone.indptr).astype(np.float32)
        return features

    return measure

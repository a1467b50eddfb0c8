import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline.comparisons.alignment import Aligner
from tests.library import records_of, serialized_of

# No word is a variant of one in another group.
VARIANTS = [["electric", "elec"], ["marshall", "marshal"], ["quay"], ["zoo"], ["19"], ["190"]]
GROUPS = {word: number for number, words in enumerate(VARIANTS) for word in words}


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.sets(st.sampled_from(sorted(GROUPS)), max_size=5), min_size=2, max_size=5))
def test_alignment_agrees_with_looking_at_each_word(texts):
    records = records_of(a={"x": [" ".join(sorted(words)) for words in texts]})
    terms = serialized_of(records, fields={"x": {"kind": "name"}}).terms
    aligner = Aligner(terms, [], 0, pa.repeat("", len(texts)))
    ends = np.triu_indices(len(texts), 1)
    for side, own, other in zip(aligner.align(*ends), ends, ends[::-1], strict=True):
        words = terms.words.vocabulary.take(side.words.indices).to_pylist()
        pairs = np.repeat(np.arange(len(own)), np.diff(side.words.indptr))
        assert len(words) == sum(len(texts[record]) for record in own)
        for word, pair, shared, explained in zip(words, pairs, side.shared, side.explained, strict=True):
            theirs = texts[other[pair]]
            assert shared == (word in theirs)
            unclaimed = {GROUPS[their] for their in theirs - texts[own[pair]]}
            assert (explained > 0) == (shared or GROUPS[word] in unclaimed)

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from em_pipeline.core import sparse
from em_pipeline.records import terms
from tests.library import people, records_of, serialized_of


@pytest.mark.parametrize("block", [7, 1000])
def test_the_vectors_agree_with_scikit_learn_in_blocks_of_any_size(monkeypatch, block):
    for module in (terms, sparse):
        monkeypatch.setattr(module, "ROWS_AT_ONCE", block)
    rows = [{"name": person["name"], "town": person["town"]} for person in people(60)] + [{"name": ""}]
    serialized = serialized_of(records_of(a=rows))
    oracles = [
        (serialized.terms.words, CountVectorizer(binary=True, token_pattern=r"\w+")),
        (serialized.terms.trigrams, CountVectorizer(binary=True, analyzer="char_wb", ngram_range=(3, 3))),
    ]
    for bag, counter in oracles:
        present = counter.fit_transform(serialized.texts).toarray()
        expected = normalize(present * np.log((len(rows) + 10) / present.sum(axis=0)))
        np.testing.assert_allclose((bag.vectors @ bag.vectors.T).toarray(), expected @ expected.T, atol=1e-5)

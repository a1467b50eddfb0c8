import numpy as np
import pandas as pd

from em_pipeline.config.matching import MatchingSettings
from em_pipeline.encoding.encoder import embed, fit_encoder, load_encoder
from em_pipeline.encoding.static import StaticEncoder, ranking_gradient
from tests.library import labels_of, people, records_of, serialized_of


def test_the_saved_model_is_a_sentence_transformer_with_the_same_vectors(tmp_path):
    from sentence_transformers import SentenceTransformer

    records = records_of(a=people(100))
    serialized = serialized_of(records)
    fit_encoder(serialized, labels_of(records), MatchingSettings()).save(tmp_path)
    expected = SentenceTransformer(str(tmp_path)).encode(serialized.texts.tolist(), normalize_embeddings=True)
    np.testing.assert_allclose(embed(load_encoder(tmp_path), serialized), expected, atol=1e-5)


def test_tuning_teaches_synonyms_that_carry_over_to_unseen_records():
    words = ["kettle", "ladder", "carpet", "violin", "anchor", "pillow"]
    synonyms = ["tiger", "cloud", "bridge", "lemon", "rocket", "forest"]
    left, right = (pd.Series([f"{word} {n}" for n in range(20) for word in side]) for side in (words, synonyms))
    encoder = StaticEncoder.started_for(pd.concat([left, right]))

    def recognised():
        return np.mean((encoder.encode(words) @ encoder.encode(synonyms).T).argmax(axis=1) == np.arange(6))

    assert recognised() < 0.7
    encoder.tune(left, right, pd.Series(True, left.index), epochs=10)
    assert recognised() == 1


def test_the_gradient_is_the_one_that_torch_finds():
    import torch

    random = np.random.default_rng(0)
    sums, excluded = random.standard_normal((12, 8)), (random.random((5, 7)) < 0.3) & ~np.eye(5, 7, dtype=bool)
    given = torch.tensor(sums, requires_grad=True)
    units = torch.nn.functional.normalize(given)
    logits = (12 * units[:5] @ units[5:].T).masked_fill(torch.from_numpy(excluded), -torch.inf)
    torch.nn.functional.cross_entropy(logits, torch.arange(5)).backward()
    np.testing.assert_allclose(ranking_gradient(sums, excluded), given.grad.numpy(), atol=1e-9)

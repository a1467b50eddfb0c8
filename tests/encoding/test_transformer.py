import pickle
import string

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from transformers import BertConfig, BertModel, BertTokenizer

from em_pipeline.core.errors import PipelineError
from em_pipeline.encoding import transformer
from em_pipeline.encoding.transformer import TransformerEncoder

TEXTS = ["red fox", "", "a much longer record " * 30, "blue whale", "red fox", "x", "green tea pot"]
LEFT, RIGHT, SAME = ["abc", "abc", "klm", "klm"], ["xyz", "abd", "uvw", "kln"], [True, False, True, False]


@pytest.fixture(scope="module", params=["bert", "static"])
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    words += [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase]
    tokenizer = BertTokenizer(vocab={word: number for number, word in enumerate(words)}, model_max_length=64)
    torch.manual_seed(0)
    if request.param == "static":
        model = SentenceTransformer(modules=[StaticEmbedding(tokenizer, embedding_dim=32)])
        model.save(str(folder), create_model_card=False)
    else:
        sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
        BertModel(BertConfig(vocab_size=len(words), **sizes)).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return folder


@pytest.mark.parametrize(("precision", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.02)])
def test_vectors_are_those_of_a_plain_encode(folder, precision, tolerance, monkeypatch):
    monkeypatch.setattr(transformer, "fastest_precision", lambda device: precision)
    monkeypatch.setattr(transformer, "TOKENS_PER_BATCH", {"cpu": 30, "cuda": 30})
    vectors = TransformerEncoder.pretrained(folder).encode(TEXTS)
    plain = SentenceTransformer(str(folder), local_files_only=True).encode(TEXTS, normalize_embeddings=True)
    assert vectors.dtype == np.float32
    assert vectors == pytest.approx(plain, abs=tolerance)
    assert np.linalg.norm(vectors[2:], axis=1) == pytest.approx(1, abs=1e-5)


def test_a_worker_puts_the_model_on_its_own_device(folder, monkeypatch):
    encoder = TransformerEncoder.pretrained(folder)
    sent = pickle.dumps(encoder)
    assert pickle.loads(sent).encode(TEXTS) == pytest.approx(encoder.encode(TEXTS))
    monkeypatch.setattr(transformer, "local_device", lambda: "meta")
    assert pickle.loads(sent).model.device.type == "meta"


def test_no_texts_give_no_vectors(folder):
    assert TransformerEncoder.pretrained(folder).encode([]).shape == (0, 32)


def test_tuning_separates_the_labels_repeatably_and_survives_saving(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(transformer, "LEARNING_RATE", 0.02)  # a tiny model, and few steps

    def margin(encoder):
        cosines = (encoder.encode(LEFT) * encoder.encode(RIGHT)).sum(axis=1)
        return cosines[::2].min() - cosines[1::2].max()

    first, second = TransformerEncoder.pretrained(folder), TransformerEncoder.pretrained(folder)
    assert margin(first) < 0
    for encoder in (first, second):
        encoder.tune(LEFT, RIGHT, SAME, epochs=40)
    assert margin(first) > 0.1
    second.save(tmp_path)
    assert np.array_equal(first.encode(TEXTS), TransformerEncoder.load(tmp_path).encode(TEXTS))
    assert not [file for file in tmp_path.rglob("*") if file.suffix in (".bin", ".pt", ".pkl")]


def test_no_epochs_change_nothing(folder):
    encoder = TransformerEncoder.pretrained(folder)
    before = encoder.encode(TEXTS)
    encoder.tune(LEFT, RIGHT, SAME, epochs=0)
    assert np.array_equal(before, encoder.encode(TEXTS))


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(PipelineError, match=f"{tmp_path.name} does not hold a sentence-transformer"):
        TransformerEncoder.pretrained(tmp_path)

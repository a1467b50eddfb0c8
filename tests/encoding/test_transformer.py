import os
import pickle
import string
import subprocess
import sys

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

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request, monkeypatch):
    monkeypatch.setattr(transformer, "local_device", lambda: request.param)
    return request.param


@pytest.fixture(scope="module", params=["bert", "static"])
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    words += [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase]
    tokenizer = BertTokenizer(vocab={word: number for number, word in enumerate(words)}, model_max_length=512)
    torch.manual_seed(0)
    if request.param == "static":
        model = SentenceTransformer(modules=[StaticEmbedding(tokenizer, embedding_dim=32)])
        model.save(str(folder), create_model_card=False)
    else:
        sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
        BertModel(BertConfig(vocab_size=len(words), **sizes)).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    ("precision", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.02), (torch.float16, 0.002)]
)
def test_vectors_are_those_of_a_plain_encode_on_a_processor(folder, device, precision, tolerance, monkeypatch):
    monkeypatch.setattr(transformer, "fastest_precision", lambda device: precision)
    monkeypatch.setattr(transformer, "TOKENS_PER_BATCH", {"cpu": 30, "cuda": 30})
    vectors = TransformerEncoder.pretrained(folder).encode(TEXTS)
    model = SentenceTransformer(str(folder), device="cpu", local_files_only=True)
    plain = model.encode(TEXTS, normalize_embeddings=True)
    assert vectors.dtype == np.float32
    assert vectors == pytest.approx(plain, abs=tolerance)
    assert np.linalg.norm(vectors[2:], axis=1) == pytest.approx(1, abs=1e-5)


def test_a_worker_puts_the_model_on_its_own_device(folder, device, monkeypatch):
    encoder = TransformerEncoder.pretrained(folder)
    sent = pickle.dumps(encoder)
    assert encoder.model.device.type == device
    assert pickle.loads(sent).encode(TEXTS) == pytest.approx(encoder.encode(TEXTS))
    monkeypatch.setattr(transformer, "local_device", lambda: "meta")
    assert pickle.loads(sent).model.device.type == "meta"


@needs_gpu
def test_a_model_tuned_on_a_gpu_can_be_sent_to_and_loaded_on_a_machine_without_one(folder, tmp_path):
    encoder = TransformerEncoder.pretrained(folder)
    assert encoder.model.device.type == "cuda"
    encoder.tune(LEFT, RIGHT, SAME, epochs=2)
    vectors = encoder.encode(TEXTS)
    encoder.save(tmp_path / "saved")
    program = f"""
import pickle, sys, numpy, torch
from em_pipeline.encoding.transformer import TransformerEncoder
assert not torch.cuda.is_available()
encoders = pickle.load(sys.stdin.buffer), TransformerEncoder.pretrained({str(tmp_path / "saved")!r})
numpy.save({str(tmp_path / "vectors.npy")!r}, [encoder.encode({TEXTS!r}) for encoder in encoders])
"""
    without_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", program], input=pickle.dumps(encoder), env=without_gpu, check=True)
    assert np.load(tmp_path / "vectors.npy") == pytest.approx(np.stack([vectors, vectors]), abs=0.02)


@needs_gpu
def test_tuning_on_long_records_is_repeatable_on_a_gpu(folder):
    """On long records a GPU may split a gradient's sum, and add the parts in any order."""
    random = np.random.default_rng(0)
    left, right = ([" ".join(random.choice(list("abcde"), n)) for n in random.integers(300, 500, 32)] for _ in "lr")
    first, second = TransformerEncoder.pretrained(folder), TransformerEncoder.pretrained(folder)
    for encoder in (first, second):
        encoder.tune(left, right, np.arange(32) % 2, epochs=5)
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict(), rtol=0, atol=0)


def test_no_texts_give_no_vectors(folder, device):
    assert TransformerEncoder.pretrained(folder).encode([]).shape == (0, 32)


def test_tuning_separates_the_labels_repeatably_and_survives_saving(folder, device, tmp_path, monkeypatch):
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

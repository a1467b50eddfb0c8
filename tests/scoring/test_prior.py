import shutil
import subprocess
import sys

import pytest

from em_pipeline.core.errors import PipelineError
from em_pipeline.scoring import network
from em_pipeline.scoring.prior import SHIPPED, load_prior


def test_a_prior_of_other_features_is_refused(tmp_path, monkeypatch):
    shipped = load_prior(None)
    with monkeypatch.context() as patch:
        patch.setattr(network, "FEATURES_VERSION", 1)
        shipped.save(tmp_path)
    with pytest.raises(
        PipelineError, match=r"screen.safetensors was trained on version 1 of the features.*train_prior"
    ):
        load_prior(str(tmp_path))


def test_a_missing_network_is_named(tmp_path):
    shutil.copy(SHIPPED / "screen.safetensors", tmp_path)
    with pytest.raises(PipelineError, match=r"lacks likeness.safetensors"):
        load_prior(str(tmp_path))


def test_boosting_needs_no_openmp_from_the_system():
    script = "from em_pipeline.scoring.boosting import lightgbm; lightgbm(); print(open('/proc/self/maps').read())"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert {"/torch" in line for line in loaded.splitlines() if "libgomp.so" in line} == {True}

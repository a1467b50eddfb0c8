"""A small trained network from named features to log-odds, in plain arrays."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from em_pipeline.core.errors import PipelineError
from em_pipeline.core.sharding import Columns

# Raise this whenever a feature changes its meaning, and train the prior again.
FEATURES_VERSION = 2
_ROWS_AT_ONCE = 1 << 12


@dataclass(frozen=True)
class Network:
    features: list[str]
    layers: list[tuple[np.ndarray, np.ndarray]]  # weights and biases, with a ReLU between layers

    def log_odds(self, features: Columns) -> np.ndarray:
        columns = [features[name] for name in self.features]
        result = np.empty(len(columns[0]), np.float32)
        for start in range(0, len(result), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            values = np.array([column[rows] for column in columns], np.float32).T
            for number, (weights, biases) in enumerate(self.layers):
                values = (np.maximum(values, 0, out=values) if number else values) @ weights
                values += biases
            result[rows] = values[:, 0]
        return result

    def save(self, path: Path) -> None:
        arrays = {
            f"{name}{number}": np.ascontiguousarray(array)
            for number, layer in enumerate(self.layers)
            for name, array in zip(("weights", "biases"), layer, strict=True)
        }
        save_file(arrays, path, {"features": " ".join(self.features), "features_version": str(FEATURES_VERSION)})


def load_network(path: Path) -> Network:
    advice = "Train it with benchmarks/train_prior.py, or take `matching.prior` out of pipeline.yaml."
    if not path.is_file():
        raise PipelineError(f"The prior in {path.parent} lacks {path.name}. {advice}")
    with safe_open(path, "numpy") as file:
        if (version := file.metadata().get("features_version", "1")) != str(FEATURES_VERSION):
            raise PipelineError(
                f"{path} was trained on version {version} of the features, not on {FEATURES_VERSION}. {advice}"
            )
        layers = [(file.get_tensor(f"weights{n}"), file.get_tensor(f"biases{n}")) for n in range(len(file.keys()) // 2)]
        return Network(file.metadata()["features"].split(), layers)

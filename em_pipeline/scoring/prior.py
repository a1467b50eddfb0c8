"""The prior: small networks, trained on other data by benchmarks/train_prior.py, that score pairs without labels.

They read only features that mean the same in any table. `screen` judges whole-record similarity, `likeness` one pair
by itself, and each round a pair among its rivals, in the light of what the round has learned about this data.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from em_pipeline.scoring.network import Network, load_network

SHIPPED = Path(__file__).parent / "networks"
ROUNDS = 2
STAGES = ["screen", "likeness", *(f"round{number + 1}" for number in range(ROUNDS))]


@dataclass(frozen=True)
class Prior:
    screen: Network
    likeness: Network
    rounds: list[Network]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for stage, network in zip(STAGES, [self.screen, self.likeness, *self.rounds], strict=True):
            network.save(folder / f"{stage}.safetensors")


@cache
def load_prior(folder: str | None) -> Prior:
    screen, likeness, *rounds = (load_network(Path(folder or SHIPPED) / f"{stage}.safetensors") for stage in STAGES)
    return Prior(screen, likeness, rounds)

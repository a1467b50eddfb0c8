import shutil
from itertools import count

import pytest

from em_pipeline import Project
from em_pipeline.reading import bucket as client
from tests.projects import configure


@pytest.fixture(autouse=True)
def short_retries(monkeypatch):
    monkeypatch.setattr(client, "PATIENT", client.Patience(retries=1, seconds_of_silence=60))


@pytest.fixture
def address(bucket):
    return f"{bucket}/customers"


@pytest.fixture
def stored(folder, address):
    """A project that was local, and has moved to the bucket."""
    configure(folder, storage=address, inbox={"settle_seconds": 0})
    return Project(folder)


@pytest.fixture
def elsewhere(folder, tmp_path):
    """Makes the folder of a new container: the project's settings and sources, and nothing else."""
    numbers = count()

    def new_folder():
        (new := tmp_path / f"container-{next(numbers)}" / "project").mkdir(parents=True)
        for name in ("pipeline.yaml", "crm.csv", "shop.csv"):
            shutil.copy(folder / name, new)
        return new

    return new_folder

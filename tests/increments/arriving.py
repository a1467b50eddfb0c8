"""A small project whose graph model is trained, and files to send to it."""

import shutil

import pandas as pd
import pytest

from em_pipeline import Project
from tests.projects import configure, read


@pytest.fixture(scope="session")
def trained(first_run, tmp_path_factory):
    folder = shutil.copytree(first_run, tmp_path_factory.mktemp("trained") / "project", symlinks=True)
    configure(folder, inbox={"settle_seconds": 0, "poll_seconds": 1}, schedule={"enabled": False})
    Project(folder).graph()
    return folder


@pytest.fixture
def project(trained, tmp_path):
    return Project(shutil.copytree(trained, tmp_path / "project", symlinks=True))


def person(project, row, **values):
    """A row of crm.csv, with other values."""
    return read(project.folder / "crm.csv").iloc[[row]].assign(**values)


def write(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.concat(rows).to_csv(path, index=False)
    return path


def emails(project):
    return read(project.folder / "output/records/crm.csv").set_index("id")["email"]


def states(project):
    return [(partition.key, state) for partition, state in project.partitions()]

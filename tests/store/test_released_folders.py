"""A project folder of each released format, as that release wrote it, must open whole. Never regenerate one.

Each has two runs, a "different" answer, and a partition that added C99999 and deleted a record.
"""

import shutil
from pathlib import Path

import pytest

from em_pipeline import Project
from tests.projects import entity_ids, read

FOLDERS = sorted((Path(__file__).parent / "folders").iterdir())


@pytest.mark.parametrize("released", FOLDERS, ids=lambda folder: folder.name)
def test_ids_answers_and_partitions_survive(released, tmp_path):
    folder = shutil.copytree(released, tmp_path / "project", symlinks=True)
    before, project = entity_ids(folder), Project(folder)
    project.run()

    after = entity_ids(folder)
    assert after.to_dict() == before.to_dict()
    assert set(after["crm"].index) ^ set(read(folder / "crm.csv")["id"]) == {
        "C99999",
        read(folder / "crm.csv")["id"].iloc[-2],
    }
    (answer,) = project.answers.read()
    assert after[answer.left_source, answer.left_id] != after[answer.right_source, answer.right_id]
    assert [state for _, state in project.partitions()] == ["applied"]

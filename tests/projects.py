"""A small project that is run once and copied for each test, and ways to change it and to run it."""

import shutil
import subprocess
import sys

import dagster as dg
import pandas as pd
import pytest
from click.testing import CliRunner
from ruamel.yaml import YAML

from em_pipeline import Project, build_definitions
from em_pipeline.cli.main import cli
from em_pipeline.config.writing import write_config
from em_pipeline.core import workplace
from em_pipeline.definitions import QUIET
from em_pipeline.demo.data import write_sample
from em_pipeline.resources.instance import open_instance


@pytest.fixture(scope="session")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first_run")
    write_config(folder, write_sample(folder, people=200).sources, [None, None], [], {})
    Project(folder).run()
    return folder


@pytest.fixture
def folder(first_run, tmp_path):
    """A project that has linked crm.csv and shop.csv once. truth.csv is beside them."""
    return shutil.copytree(first_run, tmp_path / "project", symlinks=True)


def read(path):
    return pd.read_csv(path, dtype="str", keep_default_na=False)


def edit(path, change):
    change(read(path)).to_csv(path, index=False)


def configure(folder, **sections):
    yaml = YAML(typ="safe")
    yaml.sort_base_mapping_type_on_output = False
    yaml.dump(yaml.load(folder / "pipeline.yaml") | sections, folder / "pipeline.yaml")


def in_segments(monkeypatch, size=15_000):
    """As if the records were very many."""
    for name in ("MOST_WHOLE_BYTES", "MOST_SEGMENT_BYTES"):
        monkeypatch.setattr(workplace, name, size)


def contents(folder):
    """Every file's bytes, to show that nothing has changed."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def entity_ids(folder):
    return read(folder / "output/entities.csv").set_index(["source", "id"])["entity_id"]


def invoke(*arguments):
    """The command line, in this process."""
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def start(*arguments, **options):
    """The command line, in a process of its own."""
    command = [sys.executable, "-m", "em_pipeline", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def materialize(folder, *keys, tags=None):
    """The given assets, or all but the partitioned ones, as the UI would run them. A failure is not raised."""
    project = Project(folder)
    job = build_definitions(project).resolve_job_def("match_records")
    selection = [dg.AssetKey.from_user_string(key) for key in keys] or None
    with open_instance(project) as instance:
        return job.execute_in_process(QUIET, instance, asset_selection=selection, raise_on_error=False, tags=tags)


def metadata(result):
    """For each asset that was materialized, its metadata as plain values."""
    events = result.get_asset_materialization_events()
    return {
        event.asset_key.to_user_string(): {name: item.value for name, item in event.materialization.metadata.items()}
        for event in events
    }


def computed(result):
    return {name for name, facts in metadata(result).items() if not facts["reused"]}


def failure(result):
    return "\n".join(event.step_failure_data.error.message for event in result.get_step_failure_events())


def history_text(folder):
    """Everything that Dagster has recorded."""
    with open_instance(Project(folder)) as instance:
        return str([(run, instance.all_logs(run.run_id)) for run in instance.get_runs()])

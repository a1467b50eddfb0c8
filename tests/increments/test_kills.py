"""A kill at any stage of an apply changes nothing about where it ends."""

import signal
import subprocess
import sys
from pathlib import Path

import dagster as dg

from em_pipeline import Project
from em_pipeline.engine.pipeline import RESOLVING
from em_pipeline.resources.instance import open_instance
from tests.increments.arriving import person, states, write
from tests.projects import contents, read

# Applies a file in a fork for each place, which kills itself just before it renames or removes something there,
# or opens that table of output/.
KILL_AT_EACH_PLACE = """
import os, shutil, signal, sys
import dagster, faiss, gensim
import em_pipeline.definitions
from em_pipeline.cli.main import main

project, file, *places = sys.argv[1:]

def watch(event, arguments):
    events = ["open"] if place.endswith(".csv") else ["os.rename", "os.remove"]
    if event in events and place in str(arguments[event == "os.rename"]):
        os.kill(os.getpid(), signal.SIGKILL)

for copy, place in enumerate(places):
    shutil.copytree(project, f"{project}-{copy}", symlinks=True)
    if not os.fork():
        sys.addaudithook(watch)
        sys.argv = ["em-pipeline", "apply", file, "--source", "crm", "--project", f"{project}-{copy}"]
        main()
    print("exit", os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""
KEPT_MODELS = ("fine_tuned_model", "tuned_threshold")
BEFORE_THE_COMMIT = [
    "/store/partitions/crm/",
    "/ledger.json",
    "/store/data/",
    *(f"/.cache/{stage.name}/3-" for stage in RESOLVING if stage.name not in KEPT_MODELS),
    "/store/current",
]
BEFORE_THE_OUTPUT = ["/manifests/1-", "/neighbours.csv"]  # the oldest generation is removed after the commit
AFTER_THE_OUTPUT = ["/manifests/2-"]


def results(folder):
    tables = {name: text for name, text in contents(folder / "output").items() if name.endswith(".csv")}
    return tables | {"changes.csv": read(folder / "output/changes.csv").drop(columns="time").to_csv()}


def test_a_kill_at_any_stage_ends_as_an_undisturbed_apply_does(project, tmp_path):
    rows = [person(project, 0, _deleted="true"), person(project, 1, email="new"), person(project, 2, id="copy")]
    file, before = write(tmp_path / "day.csv", *rows), contents(project.folder / "output")
    places = [*BEFORE_THE_COMMIT, *BEFORE_THE_OUTPUT, *AFTER_THE_OUTPUT]
    command = [sys.executable, "-c", KILL_AT_EACH_PLACE, project.folder, file, *places]
    said = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    assert said.count(f"exit -{int(signal.SIGKILL)}") == len(places), said
    project.apply(file, "crm")
    for number, place in enumerate(places):
        copy = Project(Path(f"{project.folder}-{number}"))
        was_committed = place not in BEFORE_THE_COMMIT
        assert (contents(copy.folder / "output") != before) == (place in AFTER_THE_OUTPUT), place
        assert copy.apply(file, "crm").changed != was_committed, place
        assert results(copy.folder) == results(project.folder), place
        assert states(copy) == [("crm/day.csv", "applied")]
        assert not list(copy.folder.rglob(".draft-*")), place
        with open_instance(copy) as instance:
            told = instance.get_latest_materialization_event(dg.AssetKey("entities")).asset_materialization
        assert told.metadata["partition"].value == "crm/day.csv", place

"""Whatever goes wrong, the last results stay readable and the next run recovers."""

import json
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pandas as pd
import pytest

from em_pipeline import PipelineError, Project
from em_pipeline.resources.instance import open_instance
from tests.projects import computed, contents, edit, entity_ids, invoke, materialize, read, start

# Runs the command line in a fork for each rename that a run makes, which signals itself just before that rename.
# Every write ends in a rename, so these are all the states that a kill can leave. The tables of output/ share one,
# so for a table it is just before that is opened.
SIGNAL_AT_EACH_RENAME = """
import os, shutil, sys
import dagster
import em_pipeline.definitions
from em_pipeline.cli.main import main

project, number, wanted = sys.argv[1], int(sys.argv[2]), sys.argv[3:]

def watch(event, arguments):
    wanted = "open" if place.endswith(".csv") else "os.rename"
    if event == wanted and place in str(arguments[event == "os.rename"]):
        os.kill(os.getpid(), number)

for copy, place in enumerate(wanted):
    shutil.copytree(project, f"{project}-{copy}", symlinks=True)
    if not os.fork():
        sys.addaudithook(watch)
        sys.argv = ["em-pipeline", "run", "--project", f"{project}-{copy}"]
        main()
    print("exit", os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""
PLACES = [
    "/store/data/",
    "/.cache/embeddings/",
    "/.cache/entities/",
    "/golden.csv",
    "/store/results/2-",
    "/store/manifests/",
    "/store/current",
]


def replace_a_record(folder):
    edit(folder / "crm.csv", lambda rows: pd.concat([rows[1:], rows[5:6].assign(id="C1")]))


def results(folder):
    changes = read(folder / "output/changes.csv").drop(columns=["origin", "time"]).to_csv()
    return changes, *((folder / f"output/{name}.csv").read_text() for name in ("matches", "entities", "golden"))


def signalled(folder, number, places):
    command = [sys.executable, "-c", SIGNAL_AT_EACH_RENAME, folder, str(int(number)), *places]
    said = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    return said, [Path(f"{folder}-{copy}") for copy in range(len(places))]


def test_a_kill_at_any_stage_loses_nothing(folder):
    replace_a_record(folder)
    before = contents(folder / "output")
    said, copies = signalled(folder, signal.SIGKILL, PLACES)
    assert said.count("exit -9") == len(PLACES), said
    Project(folder).run()
    for copy in copies:
        assert contents(copy / "output") == before
        assert "was killed" in invoke("status", "--project", copy).output
        Project(copy).run()
        assert results(copy) == results(folder)
        assert not list(copy.rglob(".draft-*"))
    with open_instance(Project(copies[0])) as instance:
        assert [run.status for run in instance.get_runs(limit=2)] == [
            dg.DagsterRunStatus.SUCCESS,
            dg.DagsterRunStatus.FAILURE,
        ]


def test_ctrl_c_is_a_message(folder):
    replace_a_record(folder)
    before = contents(folder / "output")
    said, (copy,) = signalled(folder, signal.SIGINT, ["/.cache/embeddings/"])
    assert "Stopped. The last results are still in place." in said and "exit 130" in said
    assert "Traceback" not in said
    assert contents(copy / "output") == before
    assert Project(copy).run().changed


# Runs the command line on a small file system of its own, once for each amount of free space, and copies each out.
FILL_THE_DISK = """
import os, shutil, subprocess, sys
import dagster
import em_pipeline.definitions
from em_pipeline.cli.main import main

project, disk = sys.argv[1:]
subprocess.check_call(["mount", "-t", "tmpfs", "-o", "size=60m", "none", disk])
for copy, free in enumerate(FREE):
    shutil.copytree(project, f"{disk}/project", symlinks=True)
    with open(f"{disk}/project/ballast", "wb") as ballast:
        ballast.write(bytes(shutil.disk_usage(disk).free - 1000 * free))
    if not os.fork():
        sys.argv = ["em-pipeline", "run", "--project", f"{disk}/project"]
        main()
    print("exit", os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
    os.remove(f"{disk}/project/ballast")
    shutil.move(f"{disk}/project", f"{project}-{copy}")
"""
KILOBYTES_FREE = [0, 100, 400, 900]
ALONE = ["unshare", "--map-root-user", "--mount"]


def test_a_full_disk_is_named(folder, tmp_path):
    if not shutil.which("unshare") or subprocess.run([*ALONE, "true"]).returncode:
        pytest.skip("needs Linux's user namespaces")
    replace_a_record(folder)
    before = contents(folder / "output")
    (disk := tmp_path / "disk").mkdir()
    command = [*ALONE, sys.executable, "-c", FILL_THE_DISK.replace("FREE", str(KILOBYTES_FREE)), folder, disk]
    *attempts, _ = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True).split("exit 1\n")
    Project(folder).run()
    for copy, said in zip(range(len(KILOBYTES_FREE)), attempts, strict=True):
        assert "space" in said and "The last results are still in place" in said and "Traceback" not in said
        assert contents(Path(f"{folder}-{copy}/output")) == before
        Project(f"{folder}-{copy}").run()
        assert results(Path(f"{folder}-{copy}")) == results(folder)


def test_an_unreachable_hub_is_named_and_the_next_run_recovers(folder, tmp_path):
    shutil.rmtree(folder / ".cache")
    before, ids = contents(folder / "output"), entity_ids(folder)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "HF_HOME": str(tmp_path / "empty")}
        run = start("run", cwd=folder, env=hub)
        said = run.communicate()[0]
    assert run.returncode == 1 and "could not be downloaded" in said and "Traceback" not in said
    assert contents(folder / "output") == before
    Project(folder).run()
    assert entity_ids(folder).equals(ids)


def overwrite_files(folder):
    for path in folder.rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[::-1])


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: shutil.rmtree(folder / ".cache"),
        lambda folder: overwrite_files(folder / ".cache"),
        lambda folder: overwrite_files(folder / ".cache/fine_tuned_model"),
        lambda folder: shutil.rmtree(folder / ".cache/entities"),
        lambda folder: (folder / "output").unlink(),
        lambda folder: (folder / "output/matches.csv").write_text("saved over"),
        lambda folder: shutil.rmtree((folder / "output").resolve()),
    ],
)
def test_what_can_be_rebuilt_is_rebuilt(folder, damage):
    before = results(folder)
    damage(folder)
    Project(folder).run()
    assert results(folder) == before
    assert computed(materialize(folder)) == set()


def test_a_copy_that_followed_the_links_still_works(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    replace_a_record(copy)
    Project(copy).run()
    assert (copy / "output").is_symlink()
    assert entity_ids(copy)["shop"].equals(entity_ids(folder)["shop"])
    assert ("crm", "C1") in entity_ids(copy)


@pytest.mark.parametrize("links", ["left out", "files", "output made anew"])
def test_a_copy_without_its_links_opens_whole(folder, links):
    (folder / "output/notes.txt").write_text("mine")
    expected = contents(folder / "output")
    target = (folder / "output").readlink()
    (folder / "output").unlink()
    if links == "files":
        (folder / "output").write_text(str(target))
    assert len(Project(folder).published().table("entities")) == expected["entities.csv"].count(b"\n") - 1
    if links == "output made anew":
        (folder / "output").mkdir()
        (folder / "output/more.txt").write_bytes(expected.setdefault("more.txt", b"mine too"))
    assert not Project(folder).run().changed
    assert contents(folder / "output") == expected


@pytest.mark.parametrize("lost", ["pointer", "manifest", "entity ids"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("damaged")], ids=["gone", "damaged"])
def test_damaged_ids_are_never_handed_out_afresh(folder, lost, damage):
    store = Project(folder).store
    path = {
        "pointer": folder / "store/current.json",
        "manifest": next((folder / "store/manifests").iterdir()),
        "entity ids": store.data.folder / store.manifest().entity_ids[0].file,
    }[lost]
    damage(path)
    shutil.rmtree(folder / ".cache/entities")
    with pytest.raises(PipelineError, match=f"{path.name}.* is missing or damaged"):
        Project(folder).run()


def test_a_folder_from_a_newer_version_is_refused_untouched(folder):
    (folder / "store/format.json").write_text(json.dumps({"version": 99}))
    before = contents(folder)
    for command in (["run"], ["status"], ["ui"], ["match", folder / "crm.csv"]):
        result = invoke(*command, "--project", folder)
        assert result.exit_code == 1 and "written by a newer em-pipeline" in result.output
    assert contents(folder) == before


def test_two_runs_at_once_take_turns(folder):
    replace_a_record(folder)
    with Project(folder).store.lock():
        runs = [start("run", cwd=folder) for _ in range(2)]
        assert all("Waiting for another run" in run.stdout.readline() for run in runs)
    said = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], said
    assert sorted("Nothing has changed" in text for text in said) == [False, True]
    assert Project(folder).published().manifest.generation == 2


def test_nothing_is_pickled(folder):
    assert not [name for name, content in contents(folder).items() if content[:2] in (b"\x80\x04", b"\x80\x05")]


def test_a_project_whose_store_was_deleted_starts_afresh(folder):
    before = entity_ids(folder)
    shutil.rmtree(folder / "store")
    Project(folder).run()
    assert entity_ids(folder).equals(before)

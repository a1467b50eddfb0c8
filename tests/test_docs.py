"""The docs' links lead somewhere, and their examples run beside a demo project, each page's in order."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE, STDOUT

import dagster as dg
import pytest
from ruamel.yaml import YAML

from em_pipeline.config.loading import parse_config
from tests.projects import invoke

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs") / "demo"
    assert invoke("demo", folder).exit_code == 0
    return folder


def shell(commands):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", commands], env=os.environ | {"PATH": path}, stdout=PIPE, stderr=STDOUT, text=True
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def without_figures(text):
    """Another processor may round a score differently."""
    return [re.sub(r"\b\d[\d,.]*", "#", line).rstrip() for line in text.splitlines()]


def run_console(example):
    """What is shown under a command must be what it prints, in order. A line of dots stands for any lines."""
    for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n|\n)*)", example, re.MULTILINE):
        if not command.startswith("make "):  # .ci/run calls these
            printed = iter(without_figures(shell(command)))
            assert [line for line in without_figures(shown) if line.strip(". ") and line not in printed] == []


def run_yaml(example):
    if example.startswith("type:"):  # a defs.yaml, which tests/deployment runs
        assert example in [path.read_text() for path in ROOT.glob("examples/**/defs.yaml")]
        return
    parse_config({"sources": {"crm": "crm.csv"}} | YAML(typ="safe").load(example), "the example")


def run_labels(example):
    Path("labels.csv").write_text(example)
    shell("em-pipeline match demo/sample/crm.csv demo/sample/shop.csv --labels labels.csv --project labelled")


def run_python(example):
    exec(example, names := {})
    if "defs" in names:
        dg.Definitions.validate_loadable(names["defs"])


# Blocks marked `sh` install something or start a server, which tests/deployment and tests/increments do.
RUNNERS = {"console": run_console, "yaml": run_yaml, "csv": run_labels, "python": run_python}


def examples(page):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [(RUNNERS[kind], example) for kind, example in blocks if kind not in ("sh", "ini", "mermaid")]


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples(page, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo, "demo", symlinks=True)
    for run, example in examples(page):
        run(example)

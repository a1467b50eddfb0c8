import shutil
import stat
import subprocess

import pytest

from em_pipeline import Project
from em_pipeline.engine.run import open_run
from em_pipeline.store import privacy
from tests.projects import configure, contents, invoke, read

URL = "postgresql://reader:hun/ter@2@127.0.0.1/people"


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(
    ("of_file", "of_folder", "of_store"),
    [(0o644, 0o755, 0o755), (0o640, 0o755, 0o750), (0o600, 0o755, 0o700), (0o644, 0o700, 0o700)],
)
def test_the_store_is_as_closed_as_the_source(tmp_path, of_file, of_folder, of_store):
    for folder, permissions in (("project/store", 0o755), ("data", of_folder)):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder).chmod(permissions)
    (source := tmp_path / "data/people.csv").touch()
    source.chmod(of_file)
    privacy.close_like(tmp_path / "project", source)
    assert mode(tmp_path / "project/store") == of_store


def test_a_run_keeps_the_records_from_other_users_and_from_git(folder):
    (folder / "crm.csv").chmod(0o600)
    (folder / ".gitignore").write_text("*.csv")
    configure(folder, outputs={"url": "sqlite:///results.db"})
    Project(folder).run()
    assert [mode(folder / name) for name in ("store", ".cache", "labels", "results.db")] == [0o700] * 3 + [0o600]
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
    added = subprocess.check_output(["git", "add", "--all", "--dry-run"], cwd=folder, text=True)
    assert added.splitlines() == ["add '.gitignore'", "add 'pipeline.yaml'"]


def test_a_database_source_closes_the_store_until_its_owner_opens_it(folder):
    read(folder / "shop.csv").to_sql("people", f"sqlite:///{folder}/shop.db", index=False)
    configure(folder, sources={"crm": "crm.csv", "base": {"url": "sqlite:///shop.db", "table": "people"}})
    Project(folder).run(accept=True)
    assert mode(folder / "store") == 0o700
    (folder / "store").chmod(0o750)
    shutil.rmtree(folder / ".cache")
    with open_run(Project(folder), "by hand"):
        assert mode(folder / "store") == mode(folder / ".cache") == 0o750


def test_the_users_own_word_in_gitignore_stands(tmp_path):
    (tmp_path / ".gitignore").write_text("!/store/\n")
    privacy.ignore_in_git(tmp_path)
    privacy.ignore_in_git(tmp_path)
    assert [(tmp_path / ".gitignore").read_text().count(name) for name in ("store", "inbox")] == [1, 1]


@pytest.mark.parametrize(
    "section",
    [
        {"sources": {"crm": URL}},
        {"sources": {"crm": "host=127.0.0.1 password=hun/ter@2"}},
        {"sources": {URL: "crm.csv"}},
        {"labels": [URL]},
        {"matching": {"encoder": URL}},
    ],
)
def test_a_url_in_place_of_a_path_is_refused_without_its_password(tmp_path, section):
    (tmp_path / "pipeline.yaml").write_text("sources: {crm: crm.csv}")
    configure(tmp_path, **section)
    result = invoke("run", "--project", tmp_path)
    assert result.exit_code == 1 and "pipeline.yaml" in result.output and "ter@2" not in result.output
    assert list(contents(tmp_path)) == ["pipeline.yaml"]


@pytest.mark.parametrize("arguments", [["match"], ["apply"], ["evaluate"], ["run", "--project"], []])
def test_a_url_on_the_command_line_is_not_repeated(arguments):
    result = invoke(*arguments, URL)
    assert result.exit_code and "reader:***@127.0.0.1" in result.output

import pytest

from em_pipeline.config.loading import load_config
from em_pipeline.config.secrets import expand
from em_pipeline.config.writing import write_config
from em_pipeline.core.errors import PipelineError

SOURCE = "sources: {a: a.csv}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SOURCE + "lables: [x.csv]", "`lables` is not a known key. Did you mean `labels`?"),
        (SOURCE + "matching: {treshold: 0.5}", "`matching.treshold` is not a known key. Did you mean `threshold`?"),
        (
            SOURCE + "matching: {fields: {x: {kynd: name}}}",
            "`matching.fields.x.kynd` is not a known key. Did you mean `kind`",
        ),
        (SOURCE + "outputs: {url: u, shema: s}", "Did you mean `schema`?"),
        (SOURCE + "precision: 0.9", "It belongs under `matching`."),
        (SOURCE + "schedule: {when: now}", "The keys here are enabled, cron, timezone."),
        ("sources: {a: {pth: a.csv}}", "`sources.a.pth` is not a known key. Did you mean `path`?"),
        ("sources: {a: {url: u}}", "`sources.a`: a url goes with exactly one of table and query."),
        ("sources: {a: {path: a.csv, url: u, table: t}}", "exactly one of path, url and asset"),
        ("sources: {../a: a.csv}", "becomes a file name"),
        ("sources: {a-b: a.csv, A_b: b.csv}", "'a-b' and 'A_b' differ only"),
        ("labels: [x.csv]", "`sources` is missing."),
        (SOURCE + "matching: {precision: 99}", "`matching.precision`: Input should be less than or equal to 1."),
        (SOURCE + "schedule: {timezone: Mars/Olympus}", "`schedule.timezone`: give a time zone's name"),
        (SOURCE + "sources: {b: b.csv}", "line 2: not valid YAML: this key is given twice"),
        (SOURCE + "labels: [x\nmatching: {}", "line 3: not valid YAML"),
        ("", "should hold keys and values"),
    ],
)
def test_a_mistake_names_its_key(tmp_path, text, message):
    (tmp_path / "pipeline.yaml").write_text(text)
    with pytest.raises(PipelineError) as raised:
        load_config(tmp_path)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    "line", ["{ulr: 'URL', table: t}", "{url: 'URL'}", "{url: ['URL']}", "{url: 'URL', url: 'URL'}", "{url: 'URL"]
)
def test_a_mistake_never_shows_a_password(tmp_path, line):
    (tmp_path / "pipeline.yaml").write_text("sources:\n  a: " + line.replace("URL", "postgresql://u:hunter2@h/d"))
    with pytest.raises(PipelineError) as raised:
        load_config(tmp_path)
    assert "hunter2" not in str(raised.value)


def test_a_folder_without_a_project_says_how_to_make_one(tmp_path):
    with pytest.raises(PipelineError, match="em-pipeline match FILE"):
        load_config(tmp_path)


def test_variables_are_expanded_and_a_password_is_quoted(monkeypatch):
    monkeypatch.setenv("SECRET", "p@ss/word")
    monkeypatch.setenv("WHOLE", "postgresql://u:p@h/d")
    assert expand("postgresql://u:${SECRET}@h/d", "key") == "postgresql://u:p%40ss%2Fword@h/d"
    assert expand("${WHOLE}", "key") == "postgresql://u:p@h/d"
    with pytest.raises(PipelineError, match=r"`outputs\.url` needs the environment variable NOT_SET"):
        expand("${NOT_SET}", "outputs.url")


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / "2024.csv", tmp_path / "no #1.tsv.gz"]
    for path in paths:
        path.touch()
    return paths


def test_a_written_project_refers_to_its_files_by_relative_paths(tmp_path, files):
    write_config(tmp_path / "p", files, [None, "007"], [], {"precision": 0.9})
    config = load_config(tmp_path / "p")
    assert {name: (source.path, source.id) for name, source in config.sources.items()} == {
        "2024": ("../2024.csv", None),
        "no #1": ("../no #1.tsv.gz", "007"),
    }
    assert config.matching.precision == 0.9


def test_match_replaces_its_own_file_but_not_an_edited_one(tmp_path, files):
    path = tmp_path / "pipeline.yaml"
    write_config(tmp_path, files, [None, None], [], {"precision": 0.9})
    write_config(tmp_path, files, [None, None], [], {})
    assert load_config(tmp_path).matching.precision is None

    edited = path.read_text().replace("matching:\n", "matching:\n  ignore:\n  - notes\n")
    path.write_text(edited)
    write_config(tmp_path, files, [None, None], [], {})
    with pytest.raises(PipelineError, match="has been edited"):
        write_config(tmp_path, files, [None, None], [], {"recall": 0.9})
    assert path.read_text() == edited


def test_two_files_with_one_stem_are_refused(tmp_path, files):
    (tmp_path / "2024.parquet").touch()
    with pytest.raises(PipelineError, match="would both be the source '2024'"):
        write_config(tmp_path, [files[0], tmp_path / "2024.parquet"], [None, None], [], {})

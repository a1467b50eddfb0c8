"""The time and memory of each interface on tables of unusual shapes.

    [DATABASE_URL=postgresql://...] python benchmarks/shapes.py DATA [--sets NAME...]

The tables are made from the public sets with a fixed seed. Their accuracy is not measured. The database is for SQL in
and out, and must be one that may be written to.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Cost, arguments, command, header, measured, row, tables

from em_pipeline.config.writing import write_config
from em_pipeline.writing.sql import publish_tables

ROWS = 20_000
WORDS_OF_A_TEXT = 400
COLUMNS = 100
HUGE_ENTITIES = 10
SHORT_LIST = 1000


def read(path: Path, rows: int | None = None) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False, nrows=rows).drop(columns="id")


def with_copies(table: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """A fifth of the rows again, with a fifth of their cells blank."""
    copies = table.sample(frac=0.2, random_state=random)
    return pd.concat([table, copies.mask(random.random(copies.shape) < 0.2, "")])


def long_text(data: Path, random: np.random.Generator) -> list[pd.DataFrame]:
    titles = read(data / "dblp_scholar/tableB.csv")["title"]
    words = titles.str.split().explode().dropna().to_numpy(object)
    texts = map(" ".join, random.choice(words, (ROWS, WORDS_OF_A_TEXT)))
    return [with_copies(pd.DataFrame({"title": titles[:ROWS], "abstract": list(texts)}), random)]


def many_columns(data: Path, random: np.random.Generator) -> list[pd.DataFrame]:
    table = pd.concat([read(data / "people_100k/tableA.csv", ROWS), read(data / "music_116k/tableA.csv", ROWS)], axis=1)
    columns = [table.iloc[:, number % table.shape[1]] for number in range(COLUMNS)]
    shuffled = {f"{column.name} {number}": random.permutation(column) for number, column in enumerate(columns)}
    return [with_copies(pd.DataFrame(shuffled), random)]


def categories(data: Path, _: np.random.Generator) -> list[pd.DataFrame]:
    return list(map(read, tables(data / "italy_shiw")))


def huge_entities(data: Path, random: np.random.Generator) -> list[pd.DataFrame]:
    table = read(data / "people_100k/tableA.csv", HUGE_ENTITIES).sample(ROWS, replace=True, random_state=random)

    def mistyped(value: str) -> str:
        at = random.integers(3 * len(value) + 1)  # a third of the values lose a character
        return value[:at] + value[at + 1 :]

    return [table.map(mistyped)]


def short_list(data: Path, _: np.random.Generator) -> list[pd.DataFrame]:
    table = read(data / "people_1m/tableA.csv")
    return [table[:SHORT_LIST], table[SHORT_LIST:]]


SHAPES: dict[str, Callable[[Path, np.random.Generator], list[pd.DataFrame]]] = {
    shape.__name__: shape for shape in (long_text, many_columns, categories, huge_entities, short_list)
}


def written(name: str, data: Path, folder: Path) -> list[Path]:
    files = []
    for number, table in enumerate(SHAPES[name](data, np.random.default_rng(0))):
        files.append(folder / f"table{number}.csv")
        table.reset_index(drop=True).to_csv(files[-1], index_label="id")
    return files


def by_command(files: list[Path], project: Path) -> Cost:
    return command("match", *files, "--project", project)


def by_python(files: list[Path], _: Path) -> Cost:
    program = (
        "import sys, pandas, em_pipeline; em_pipeline.match(*(pandas.read_csv(f, dtype=str) for f in sys.argv[1:]))"
    )
    return measured(sys.executable, "-c", program, *files)


def by_dagster(files: list[Path], project: Path) -> Cost:
    write_config(project, files, [None] * len(files), [], {})
    settings = f"EM_PIPELINE_PROJECT={project}", f"DAGSTER_HOME={project}", "DAGSTER_DISABLE_TELEMETRY=1"
    job = "job", "execute", "--module-name", "em_pipeline.code_location", "--job", "match_records"
    return measured("env", *settings, sys.executable, "-m", "dagster", *job)


def by_sql(files: list[Path], project: Path) -> Cost:
    sources = {file.stem: [pd.read_csv(file, dtype=str)] for file in files}
    publish_tables(os.environ["DATABASE_URL"], sources)
    lines = [f"  {name}: {{url: '${{DATABASE_URL}}', table: {name}}}" for name in sources]
    lines = ["sources:", *lines, "outputs:", "  url: ${DATABASE_URL}", f"  prefix: {project.name}_"]
    (project / "pipeline.yaml").write_text("\n".join(lines))
    return command("run", "--project", project)


if __name__ == "__main__":
    options = arguments(__doc__, sets=list(SHAPES))
    interfaces = {"The command": by_command, "`match()`": by_python, "`dagster job execute`": by_dagster}
    if "DATABASE_URL" in os.environ:
        interfaces["SQL in and out"] = by_sql
    header("Shape", "MB", *interfaces)
    for name in options.sets:
        with tempfile.TemporaryDirectory() as folder:
            files = written(name, options.data, Path(folder))
            costs = [interface(files, Path(tempfile.mkdtemp(dir=folder))) for interface in interfaces.values()]
            size = sum(file.stat().st_size for file in files) / 1e6
            row(name, round(size), *(f"{cost.seconds:.0f} s, {cost.gigabytes:.1f} GB" for cost in costs))

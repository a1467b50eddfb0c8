"""Rules and reference lists, through the command line.

    python benchmarks/rules.py DATA PART [--priors DIR] [--sets NAME...]

reference    the name joins with `--reference tableA`: F1, and how often the best three hold the true record
customers    DATA is the folder of situations. The customer master under rules, over every pair that shares an entity
cost         the processor time that rules add to a run on people_1m, beside that of the run
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import accuracy, arguments, command, header, prior_option, row, tables
from sets import NAME_JOINS

from em_pipeline import Project
from em_pipeline.config.writing import write_config
from em_pipeline.engine.doubts import possible_matches
from em_pipeline.engine.run import open_run
from em_pipeline.engine.stages.matching import everything
from em_pipeline.engine.stages.resolution import entities, match_relation

CUSTOMER_RULES = {"deduplicate": True, "same_if": [["tax_id"]], "must_agree": ["tax_id", "country"]}
PEOPLE_RULES = {"same_if": [["phone"], ["surname", "birth_date", "postcode"]], "must_agree": ["birth_date", "postcode"]}


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def configure(project: Path, files: list[Path], matching: dict[str, object]) -> None:
    write_config(project, files, [None] * len(files), [], matching)


def reference(options: argparse.Namespace, work: Path) -> None:
    header("Set", "Precision", "Recall", "F1", "First", "Among three")
    results = []
    for name in options.sets or NAME_JOINS:
        folder, output = options.data / name, work / name / "output"
        flags = ["--reference", "tableA", "--project", work / name, *prior_option(options.priors, name)]
        command("match", *tables(folder), *flags)
        truth = read(folder / "truth.csv").rename(columns={"left_id": "reference_id", "right_id": "id"})
        ranks = truth.merge(read(output / "best_matches.csv"), how="left")["rank"]
        results.append(
            100 * np.array([*accuracy(folder, "truth.csv", output), (ranks == "1").mean(), ranks.notna().mean()])
        )
        row(name, *results[-1])
    row("Mean", *np.mean(results, axis=0))


def pairs_sharing(table: pd.DataFrame, columns: list[str]) -> int:
    sizes = table.groupby(columns).size()
    return int((sizes * (sizes - 1) // 2).sum())


def customers(options: argparse.Namespace, work: Path) -> None:
    folder, sources = options.data / "customers", ["billing", "crm", "shop"]
    prior = {"prior": str(prior_option(options.priors, "customers")[1])} if options.priors else {}
    configure(work, [folder / f"{source}.csv" for source in sources], CUSTOMER_RULES | prior)
    command("run", "--project", work)
    both = read(work / "output/entities.csv").merge(read(folder / "entities.csv"))
    right, found, true = (pairs_sharing(both, of) for of in (["entity_id", "entity"], ["entity_id"], ["entity"]))
    rows = pd.concat(read(work / f"output/records/{source}.csv") for source in sources)
    rows = rows.assign(tax_id=rows["tax_id"].str.replace(r"\D", "", regex=True)).replace("", None)
    mixed = (rows.groupby("entity_id")[["tax_id", "country"]].nunique() > 1).any(axis="columns")
    header("Precision", "Recall", "Entities that mix values", "Tax ids in several entities")
    row(100 * right / found, 100 * right / true, mixed.sum(), (rows.groupby("tax_id")["entity_id"].nunique() > 1).sum())


def seconds_after_scoring(folder: Path) -> float:
    """Of the work that rules have a part in, which is done again because a setting has changed."""
    project = Project(folder)
    with project.store.lock(), open_run(project, "benchmark", accept=True) as run:
        run.resume_all()
        started = time.process_time()
        run.refresh(match_relation)
        run.refresh(entities)
        possible_matches(run, run[match_relation].linkage(everything(run)).groups)
        return time.process_time() - started


def cost(options: argparse.Namespace, work: Path) -> None:
    header("Set", "Run, s", "Linking without rules, s", "With rules, s", "Added to the run, %")
    for name in options.sets or ["people_1m"]:
        files, project, seconds = tables(options.data / name), work / name, []
        whole = command("match", *files, "--project", project).processor_seconds
        # A setting that changes nothing, so that the linking without rules is not taken from the cache.
        for rules in ({"duplicates": {files[0].stem: True}}, PEOPLE_RULES):
            configure(project, files, rules)
            seconds.append(seconds_after_scoring(project))
        row(name, whole, *seconds, 100 * (seconds[1] - seconds[0]) / whole)


PARTS = {"reference": reference, "customers": customers, "cost": cost}

if __name__ == "__main__":
    given = arguments(__doc__, sets=[], part=list(PARTS))
    with tempfile.TemporaryDirectory() as scratch:
        PARTS[given.part](given, Path(scratch))

"""What the matcher is given: the current records, and what people have said about pairs of them."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from em_pipeline.core.rules import Check
from em_pipeline.engine.formats import FRAME, Format
from em_pipeline.engine.published import Published
from em_pipeline.engine.run import Run
from em_pipeline.engine.stage import Result, stage, table_facts
from em_pipeline.engine.stages.sources import raw_tables, snapshot_of
from em_pipeline.quality.checks import CONSISTENT, IDS_KNOWN, PAIR, check_labels
from em_pipeline.quality.guards import SOURCES_KEPT, guard_sources
from em_pipeline.reading.pairs import read_pairs
from em_pipeline.records.log import RecordLog
from em_pipeline.store.cache import Entry
from em_pipeline.store.files import content_digest, digest
from em_pipeline.store.log import LogIndex

NO_LABELS = pd.DataFrame(columns=[*PAIR, "same", "chosen"], dtype="str").astype({"same": bool, "chosen": bool})
LOG = Format(
    save=lambda log, folder: (folder / "log.json").write_text(log.index.model_dump_json(), "utf-8"),
    load=lambda folder, project: project.log(LogIndex.model_validate_json((folder / "log.json").read_bytes())),
)


def _guard_records(run: Run, _: Entry) -> list[Check]:
    return [guard_sources(list(run.config.sources), list(run.before.manifest.log.snapshots) if run.before else [])]


@stage(group="sources", kinds={"parquet"}, format=LOG, inputs=raw_tables, rules=[SOURCES_KEPT], guard=_guard_records)
def records(run: Run) -> Result[RecordLog]:
    """One row a current record of any source: its newest version in the record log, unless that is a deletion."""
    log = (run.before.log if run.before else run.project.log(LogIndex())).with_sources(list(run.config.sources))
    for source, raw in zip(run.config.sources, raw_tables(run.project), strict=True):
        if (snapshot := snapshot_of(run.entry(raw))) != log.index.snapshots.get(source):
            log = log.with_snapshot(source, run[raw], snapshot)
        run.forget(raw)
    run.project.store.prune(keep=log.index.files)
    return Result(log, log_facts(log, run.before))


def log_facts(log: RecordLog, before: Published | None) -> dict[str, Any]:
    """The published counts and the change, where that spares reading all the records."""
    known = before.facts(records) if before and log.index.snapshots == before.manifest.log.snapshots else {}
    if before and all(f"rows of {name}" in known for name in log.index.snapshots):
        change = log.delta_since(before.log)
        gone = change.gone["source"].value_counts()
        tables = change.arrived.tables.items()
        sizes = {name: known[f"rows of {name}"] + len(rows) - int(gone.get(name, 0)) for name, rows in tables}
    else:
        sizes = {name: len(table) for name, table in log.records.tables.items()}
    return {"rows": sum(sizes.values()), **{f"rows of {name}": size for name, size in sizes.items()}}


def _what_was_said(run: Run) -> list[object]:
    files = [content_digest(path) for path in run.once(_labels_files).values()]
    return [list(run.config.sources), files, run.once(_answers).to_numpy().tolist()]


@stage(
    group="sources",
    kinds={"file"},
    format=FRAME,
    version="2",
    inputs=[records],
    depends_on=_what_was_said,
    rules=[IDS_KNOWN, CONSISTENT],
)
def labels(run: Run) -> Result[pd.DataFrame]:
    """One row a labelled pair of current records, from the labels files and from review, whose newest answer wins."""
    log, said = run[records], run.once(_answers)
    checks = [IDS_KNOWN.outcome(), CONSISTENT.outcome()]
    if run.config.labels:
        filed = pd.concat([_read_labels(file, run) for file in run.config.labels], keys=run.config.labels)
        filed = filed[~pd.MultiIndex.from_frame(filed[PAIR]).isin(pd.MultiIndex.from_frame(said[PAIR]))]
        checks = check_labels(filed, log.seen_ids)
        said = pd.concat([said, filed.drop_duplicates(PAIR).assign(chosen=False)])
    said = said.sort_values(PAIR, ignore_index=True)
    # A label on a deleted record lies dormant until the record comes back.
    are_live = _are_live(log, said["left_source"], said["left_id"]) & _are_live(
        log, said["right_source"], said["right_id"]
    )
    live = said.loc[are_live, NO_LABELS.columns].astype(NO_LABELS.dtypes).reset_index(drop=True)
    dormant = len(said) - len(live)
    facts = table_facts(live) | {
        "matches": int(live["same"].sum()),
        "from review": int(live["chosen"].sum()),
        "dormant": dormant,
        "digest": digest(said.to_numpy().tolist()),
    }
    if dormant > (run.before.facts(labels)["dormant"] if run.before else 0):
        logging.getLogger(__name__).warning("Warning: labels that lie dormant, as a record is gone: %d.", dormant)
    return Result(live, facts, checks)


def _are_live(log: RecordLog, sources: pd.Series, ids: pd.Series) -> np.ndarray:
    live = np.zeros(len(ids), bool)
    for source in log.index.snapshots.keys() & set(sources):
        own = (sources == source).to_numpy()
        deleted = log.marks(source, pd.Index(ids[own], dtype="str"))["deleted"]
        live[own] = ids[own].isin(deleted.index[~deleted])
    return live


def _labels_files(run: Run) -> dict[str, Path]:
    return {written: run.project.file(written, "labels") for written in run.config.labels}


def _read_labels(file: str, run: Run) -> pd.DataFrame:
    path = run.once(_labels_files)[file]
    return _one_way_round(read_pairs(path, list(run.config.sources), run[records].seen_ids).set_index("line"))


def _answers(run: Run) -> pd.DataFrame:
    """The newest answer on each pair. Read once, since a person may go on answering during the run."""
    decided = [answer.model_dump() for answer in run.project.answers.read() if answer.label != "unsure"]
    answers = pd.DataFrame(decided, columns=[*PAIR, "label"], dtype="str")
    newest = _one_way_round(answers.assign(same=answers["label"] == "same")).drop_duplicates(PAIR, keep="last")
    return newest.assign(chosen=True).sort_values(PAIR)


def _one_way_round(pairs: pd.DataFrame) -> pd.DataFrame:
    """Puts the smaller key on the left, so that a pair has one spelling."""
    left_source, left_id, right_source, right_id = (pairs[column] for column in PAIR)
    keep = (left_source < right_source) | ((left_source == right_source) & (left_id <= right_id))
    turned = {column: pairs[column].where(keep, pairs[PAIR[place - 2]]) for place, column in enumerate(PAIR)}
    return pd.DataFrame({**turned, "same": pairs["same"]})

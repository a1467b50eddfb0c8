"""Review in a spreadsheet: the pairs go out side by side, and come back with their labels."""

from pathlib import Path

import pandas as pd
from scipy.special import expit

from em_pipeline.core.errors import PipelineError
from em_pipeline.explaining.differences import shortened
from em_pipeline.explaining.findings import Findings
from em_pipeline.reading.columns import name_words
from em_pipeline.reading.pairs import LABEL_COLUMNS, SIDES, read_pairs
from em_pipeline.reading.tables import read_table
from em_pipeline.review.choosing import choose_pairs
from em_pipeline.review.contradictions import contradiction
from em_pipeline.review.learner import stored_log_odds
from em_pipeline.review.project import Reviewed
from em_pipeline.review.questions import Said
from em_pipeline.store.answers import Answer
from em_pipeline.writing.tables import PAIR_KEYS, write_table


def export_sheet(project: Reviewed, path: Path, count: int) -> int:
    """Returns how many pairs were written, which is fewer than `count` when few are left to ask about."""
    findings = project.findings()
    check_replaceable(project, path)
    scores = findings.scores
    if findings.scorer.by_cosine:
        scores = scores.assign(score=expit(stored_log_odds(findings)))
    scores = scores[~findings.are_decided_by_rules(scores)]
    pairs = choose_pairs(scores, findings.groups, Said.of(findings, project.answers.read()).asked, count)
    write_sheet(findings, pairs, path)
    return len(pairs)


def write_sheet(findings: Findings, pairs: pd.DataFrame, path: Path) -> None:
    """The sheet shows the records, and nothing of what the matcher made of them."""
    values = {side: [findings.values(record) for record in pairs[side]] for side in SIDES}
    columns = {
        f"{attribute.name} ({side})": [shortened(record[number]) for record in values[side]]
        for number, attribute in enumerate(findings.attributes)
        for side in SIDES
    }
    sheet = findings.records.named(pairs).assign(label="")
    write_table(pd.concat([sheet, pd.DataFrame(columns, dtype="str")], axis="columns"), path)


def import_sheet(project: Reviewed, path: Path) -> tuple[list[Answer], list[Answer]]:
    """Returns the sheet's answers, and those of them that were news. A sheet with a fault adds none."""
    answers = read_sheet(project, path)
    return answers, add_news(project, answers)


def add_news(project: Reviewed, answers: list[Answer]) -> list[Answer]:
    """Keeps those of the answers that the project does not have yet, and returns them."""
    known = {_pair(answer): answer.label for answer in project.answers.read() if answer.label != "unsure"}
    news = [answer for answer in answers if known.get(_pair(answer)) != answer.label]
    if news:
        project.answers.add(news)
    return news


def contradiction_from(project: Reviewed, news: list[Answer]) -> list[str]:
    """The labels of one contradiction that these imported answers have brought in, in words, or none."""
    if not news:
        return []
    findings, answers, imported = project.findings(), project.answers.read(), set(news)
    before = Said.of(findings, [answer for answer in answers if answer not in imported])
    claims = contradiction(len(findings.serialized), before.labels, Said.of(findings, answers).labels)
    return [
        f"{findings.key(label.left)} and {findings.key(label.right)} are {'the same' if label.same else 'different'}"
        for claim in claims
        for label in claim.head(1).itertuples()
    ]


def read_sheet(project: Reviewed, path: Path) -> list[Answer]:
    table, known = read_table(path), project.known_ids()
    if not any("".join(name_words(column)) in LABEL_COLUMNS for column in table.columns):
        raise PipelineError(f"{path} has no label column, so it holds no answers. Nothing was imported.")
    pairs = read_pairs(path, list(known), known)
    place = table.index.name
    for side in SIDES:
        for source, rows in pairs.groupby(f"{side}_source"):
            # A record that was deleted after the export is known: its answer lies dormant.
            unknown = rows[~rows[f"{side}_id"].isin(known.get(str(source), []))]
            for line, id in zip(unknown["line"], unknown[f"{side}_id"], strict=True):
                raise PipelineError(
                    f"{path}, {place} {line}: {source} has no record with the id {shortened(id, 80)!r}. Correct it, or "
                    "remove the row. Nothing was imported."
                )
    answers: dict[frozenset, tuple[Answer, int]] = {}
    for *keys, same, line in pairs[[*PAIR_KEYS, "same", "line"]].itertuples(index=False):
        answer = Answer(**dict(zip(PAIR_KEYS, keys, strict=True)), label="same" if same else "different")
        first, first_line = answers.setdefault(_pair(answer), (answer, line))
        if first.label != answer.label:
            raise PipelineError(
                f"{path}, {place}s {first_line} and {line}: one pair is answered both ways. Keep one of the answers. "
                "Nothing was imported."
            )
    return [answer for answer, _ in answers.values()]


def _pair(answer: Answer) -> frozenset[tuple[str, str]]:
    return frozenset(answer.keys)


def check_replaceable(project: Reviewed, path: Path) -> None:
    """An export may replace a sheet whose answers are all imported, and nothing else."""
    if not path.is_file() or not path.stat().st_size:
        return
    try:
        is_sheet = any(column.endswith(" (left)") for column in read_table(path).columns)
        answers = read_sheet(project, path) if is_sheet else None
    except PipelineError:
        answers = None
    if answers is None:
        raise PipelineError(f"{path} exists, and is not a sheet that this project can import. Choose another name.")
    if set(map(_pair, answers)) - set(map(_pair, project.answers.read())):
        raise PipelineError(f"{path} holds answers that are not imported yet. Use --import, or choose another name.")

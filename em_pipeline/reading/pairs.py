"""Files of record pairs: labels, truth files, mappings from public benchmarks, and answered review sheets."""

import os
import re
from collections.abc import Collection, Mapping
from itertools import permutations
from pathlib import Path

import pandas as pd

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.columns import name_words
from em_pipeline.reading.ids import recovered_ids
from em_pipeline.reading.spreadsheet import unguarded
from em_pipeline.reading.tables import file_format, read_table

KnownIds = Mapping[str, Collection[str]]  # source to its ids

SIDES = ("left", "right")
ID_COLUMNS = [("leftid", "rightid"), ("ltableid", "rtableid"), ("id1", "id2"), ("idl", "idr"), ("left", "right")]
LABEL_COLUMNS = ["label", "same", "match", "ismatch"]
YES = ["1", "yes", "y", "true"]
NO = ["0", "no", "n", "false"]


def read_pairs(path: Path | str, sources: list[str], known_ids: KnownIds | None = None) -> pd.DataFrame:
    """The columns left_source, left_id, right_source, right_id, same and line.

    `sources` is in the user's order: where nothing says otherwise, the left ids belong to the first.
    """
    table, where, guarded = read_table(path), str(path), file_format(Path(path)) == "csv"
    columns = {"".join(name_words(column)): column for column in reversed(table.columns)}
    label_column = next((columns[name] for name in LABEL_COLUMNS if name in columns), None)
    id_columns = _id_columns(table, columns, label_column, where)
    same = _labels(table, label_column, id_columns, where)
    table = table.loc[same.index]
    known = {source: pd.Index(ids, dtype="str").unique() for source, ids in (known_ids or {}).items()}
    if "leftsource" in columns and "rightsource" in columns:
        owners = [_named_sources(table[columns[f"{side}source"]], sources, where) for side in SIDES]
    else:
        owners = [
            pd.Series(source, table.index, "str")
            for source in _implied_sources(table[id_columns], sources, known, where)
        ]
    pairs = pd.DataFrame(index=table.index)
    for side, owner, column in zip(SIDES, owners, id_columns, strict=True):
        written = table[column]
        _refuse(written.str.strip() == "", where, f"{column} is blank. Give the record's id, or remove the row.")
        ids = unguarded(written) if guarded else written.copy()
        for source in known.keys() & set(owner.unique()):
            lost = (owner == source) & (known[source].get_indexer(pd.Index(ids)) < 0)
            if lost.any():
                ids[lost] = recovered_ids(written[lost], known[source]).fillna(ids[lost])
        pairs[f"{side}_source"], pairs[f"{side}_id"] = owner, ids
    itself = (pairs["left_source"] == pairs["right_source"]) & (pairs["left_id"] == pairs["right_id"])
    _refuse(itself & ~same, where, "a record cannot differ from itself. Correct an id, or remove the row.")
    return pairs.assign(same=same, line=table.index)[~itself].reset_index(drop=True)


def _refuse(wrong: pd.Series, where: str, cause: str) -> None:
    if wrong.any():
        more = f" (and {wrong.sum() - 1:,} more)" if wrong.sum() > 1 else ""
        raise PipelineError(f"{where}, {wrong.index.name} {wrong.idxmax()}{more}: {cause}")


def _id_columns(table: pd.DataFrame, columns: dict[str, str], label_column: str | None, where: str) -> list[str]:
    for left, right in ID_COLUMNS:
        if left in columns and right in columns:
            return [columns[left], columns[right]]
    others = [column for column in table.columns if column != label_column]
    ids = [column for column in others if re.search(r"\bid|id\d*\b", " ".join(name_words(column)))]
    for found in (ids, others):
        if len(found) == 2:
            return found
    raise PipelineError(f"{where} needs the columns left_id and right_id, and label unless every pair is a match.")


def _labels(table: pd.DataFrame, label_column: str | None, id_columns: list[str], where: str) -> pd.Series:
    """Whether each row is a match, without the rows that were left unanswered."""
    if label_column is None:
        for column in table.columns.difference(id_columns):
            words = _words(table[column])
            if words.isin(NO).any() and words.isin([*YES, *NO, ""]).all() and "source" not in name_words(column):
                raise PipelineError(
                    f"{where}: the column {column!r} looks like labels. "
                    "Name it label, or remove it if every pair is a match."
                )
        return pd.Series(True, table.index)
    words = _words(table[label_column])
    words = words[words != ""]
    _refuse(
        ~words.isin(YES + NO),
        where,
        f"the {label_column} column must say yes or no (or 1/0, y/n, true/false). Leave it blank to skip the pair.",
    )
    return words.isin(YES)


def _words(labels: pd.Series) -> pd.Series:
    """1.0, 1,00 and 1.0e+00 are all 1."""
    return labels.str.strip().str.lower().str.replace(r"^([01])(?:[.,]0+)?(?:e[-+]?0+)?$", r"\1", regex=True)


def _named_sources(written: pd.Series, sources: list[str], where: str) -> pd.Series:
    names = unguarded(written).str.strip()
    found = names.where(names.isin(sources), names.str.lower().map({source.lower(): source for source in sources}))
    if found.isna().any():
        unknown = names[found.isna()].iloc[0]
        _refuse(found.isna(), where, f"there is no source {unknown[:80]!r}. The sources are: {', '.join(sources)}.")
    return found.astype("str")


def _implied_sources(
    ids: pd.DataFrame, sources: list[str], known: Mapping[str, pd.Index], where: str
) -> tuple[str, ...]:
    """The source of each id column: by the columns' names (idCrm, idShop), else by the known ids, else by order."""
    if len(sources) == 1 or ids.empty:
        return sources[0], sources[-1]
    hints = [_source_in_name(column, sources) for column in ids.columns]
    if hints[0] and hints[1] and hints[0] != hints[1]:
        return hints[0], hints[1]
    choices = list(permutations(sources, 2))
    if hints[0] != hints[1]:
        choices = [choice for choice in choices if choice[0] == hints[0] or choice[1] == hints[1]]
    fit = [
        {source: (index.get_indexer(pd.Index(ids[column])) >= 0).mean() for source, index in known.items()}
        for column in ids
    ]
    shares = [min(fit[0].get(left, 0), fit[1].get(right, 0)) for left, right in choices]
    # A few mistyped ids must not turn the file around: they are for the checks to report.
    fitting = [choice for choice, share in zip(choices, shares, strict=True) if share >= 0.9 * max(shares)]
    if len(fitting) == 1 or len(sources) == 2:
        return fitting[0]
    raise PipelineError(
        f"{where} does not say which of the sources ({', '.join(sources)}) its ids belong to. "
        "Add the columns left_source and right_source."
    )


def _source_in_name(column: str, sources: list[str]) -> str | None:
    hint = "".join(word for word in name_words(column) if word not in ("id", *SIDES, "ltable", "rtable", "l", "r"))
    hints = {hint, hint.removeprefix("id"), hint.removesuffix("id")} - {""}

    def likeness(source: str) -> int:
        name = "".join(name_words(source))
        shared = max((len(os.path.commonprefix([name, hint])) for hint in hints), default=0)  # noqa: RUF071
        return len(name) + 1 if name in hints else shared if shared >= 3 else 0

    best, second = sorted(sources, key=likeness, reverse=True)[:2]
    return best if likeness(best) > likeness(second) else None

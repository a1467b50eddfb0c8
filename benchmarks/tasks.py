"""Matching tasks for training the prior: each public set as it is, and reshaped into what other users may bring.

The reshapings matter as much as the sets. They show the networks tables with no matches, with few, with duplicates on
one side, with a handful of rows, and with values in the wrong column.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from registers import ROLES, mistyped, register

from em_pipeline.entities.clustering import components
from em_pipeline.reading.pairs import read_pairs
from em_pipeline.reading.tables import read_table
from em_pipeline.records.table import Records

SOURCE, ENTITY = "_source", "_entity"
RESHAPED_RECORDS = 3000
REGISTER_SIZES = [300, 1000, 2000, 3000, 5000, 8000, 12_000, 20_000, 30_000, 60_000, 300_000]
# These sets' truth lists only matches between the tables, and a table has many duplicates of its own.
UNLISTED_DUPLICATES = {"dblp_scholar", "walmart_amazon", "amazon_google"}
# What related things have in common: a household, an author's papers, an album's songs, a brand's products.
_ADDRESS = ["surname", "street_number", "address_1", "address_2", "suburb", "postcode", "state"]
SHARED_BY_RELATIVES = {
    "febrl3": _ADDRESS,
    "febrl4": _ADDRESS,
    "historical_50k": ["birth_place", "postcode_fake", "occupation"],
    "dblp_acm": ["authors", "venue", "year"],
    "dblp_scholar": ["authors", "venue", "year"],
    "cora": ["author", "venue", "year", "publisher", "address", "editor", "volume"],
    "music_20k": ["artist", "album", "year", "language"],
    "walmart_amazon": ["brand", "category"],
    "amazon_google": ["manufacturer", "price"],
    "fodors_zagat": ["addr", "city", "type"],
}
# What changes all at once when a person moves house.
MOVING = {"febrl3": _ADDRESS[1:], "febrl4": _ADDRESS[1:], "historical_50k": ["birth_place", "postcode_fake"]}


@dataclass
class Task:
    set_name: str
    shape: str
    rows: pd.DataFrame  # every record, with its source and its true entity

    def records(self) -> tuple[Records, np.ndarray]:
        """The records, and each one's true entity by position."""
        rows = self.rows.set_axis([f"{number:07}" for number in range(len(self.rows))]).sort_values(
            SOURCE, kind="stable"
        )
        tables = {str(source): table.drop(columns=[SOURCE, ENTITY]) for source, table in rows.groupby(SOURCE)}
        tables = {source: table.dropna(axis=1, how="all").fillna("") for source, table in tables.items()}
        return Records(tables), rows[ENTITY].to_numpy()


def load_set(folder: Path) -> pd.DataFrame:
    tables = {path.stem: read_table(path) for path in sorted(folder.glob("*.csv")) if path.stem.startswith("table")}
    records = Records({source: table.set_index(table.columns[0]) for source, table in tables.items()})
    truth = read_pairs(folder / "truth.csv", list(tables))
    left, right = (records.positions(truth[f"{end}_source"], truth[f"{end}_id"]) for end in ("left", "right"))
    rows = pd.concat(records.tables.values(), ignore_index=True)
    return rows.assign(**{SOURCE: records.keys["source"], ENTITY: components(len(rows), left, right)})


def _some_entities(rows: pd.DataFrame, record_count: int, random: np.random.Generator) -> pd.DataFrame:
    """Whole entities, with those that have matches drawn first when they would otherwise be rare."""
    sizes = rows[ENTITY].value_counts().sort_index()
    eagerness = np.where(sizes > 1, 0.3 / np.clip((sizes > 1).mean(), 1e-3, 0.3), 1)
    sizes = sizes.iloc[np.argsort(random.exponential(size=len(sizes)) / eagerness)]
    return rows[rows[ENTITY].isin(sizes.index[sizes.cumsum() - sizes < record_count])]


def _one_each(rows: pd.DataFrame, spared: float, random: np.random.Generator) -> pd.DataFrame:
    """One record of each entity, except for a share of the entities, which stay whole."""
    whole = random.random(rows[ENTITY].max() + 1) < spared
    return rows[~rows[ENTITY].duplicated() | whole[rows[ENTITY]]]


def _misplaced(rows: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    rows = rows.copy()
    columns = rows.columns.drop([SOURCE, ENTITY])
    main = max(columns, key=lambda column: rows[column].nunique())
    for column in columns.drop(main):
        moved = (random.random(len(rows)) < 0.3) & rows[column].notna() & rows[main].notna()
        rows.loc[moved, main] += " " + rows.loc[moved, column]
        rows.loc[moved, column] = ""
    return rows


def _with_relatives(rows: pd.DataFrame, shared: list[str], largest: int, random: np.random.Generator) -> pd.DataFrame:
    """Entities in families, whose records take the shared columns from records of the family's first entity."""
    entities = pd.factorize(rows[ENTITY])[0]
    sizes = random.integers(1, largest + 1, len(rows))
    heads = np.repeat(np.cumsum(sizes) - sizes, sizes)[entities]
    donors = pd.DataFrame({"head": entities, SOURCE: rows[SOURCE].to_numpy(), "donor": np.arange(len(rows))})
    choices = donors.assign(head=heads).rename(columns={"donor": "row"}).merge(donors, on="head")
    choices = choices.sample(frac=1, random_state=random)
    choices = choices.assign(foreign=choices[f"{SOURCE}_x"] != choices[f"{SOURCE}_y"])
    donor = choices.sort_values(["row", "foreign"], kind="stable").drop_duplicates("row")["donor"].to_numpy()
    donor = np.where(heads == entities, np.arange(len(rows)), donor)
    rows = rows.assign(**{column: rows[column].to_numpy()[donor] for column in shared})
    if largest > 4:  # large families also share long boilerplate, which outweighs what tells their members apart
        words = rows.drop(columns=[SOURCE, ENTITY]).stack().str.split().explode().dropna().to_numpy()
        for column, length in (("series", 4), ("maker", 3), ("notice", 12)):
            drawn = random.choice(words, (len(rows), length))[heads]
            rows[column] = [" ".join(text[random.random(length) > 0.1]) for text in drawn]
    return rows


def _worn(rows: pd.DataFrame, moving: list[str], random: np.random.Generator) -> pd.DataFrame:
    """Some records have moved, a column is gone, and more values are blank."""
    rows = rows.copy()
    moved = random.random(len(rows)) < 0.15
    rows.loc[moved, moving] = rows[moving].to_numpy()[random.integers(len(rows), size=moved.sum())]
    for column in rows.columns.drop([SOURCE, ENTITY]):
        rows.loc[random.random(len(rows)) < 0.08, column] = ""
    return rows.drop(columns=random.choice(rows.columns.drop([SOURCE, ENTITY])))


def _with_crowds(rows: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """Records that have no match, except for a few of which there are dozens of mistyped copies."""
    rows = _one_each(rows, 0, random)
    copies = rows.iloc[np.repeat(np.arange(4), [8, 15, 30, 50])].copy()
    for column in rows.columns.drop([SOURCE, ENTITY]):
        copies[column] = [
            mistyped(value, random.random(3).tolist()) if value and pd.notna(value) and random.random() < 0.3 else value
            for value in copies[column]
        ]
        copies.loc[random.random(len(copies)) < 0.07, column] = ""
    return pd.concat([rows, copies])


def _with_remarks(rows: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """A long text that each record has for itself, as shops write their own descriptions of one product."""
    own = rows.drop(columns=[SOURCE, ENTITY]).fillna("").agg(" ".join, axis=1).str.split()
    words = own.explode().dropna().to_numpy()
    usual = {source: random.choice([15, 40, 150]) for source in sorted(set(rows[SOURCE]))}
    lengths = (rows[SOURCE].map(usual) * random.exponential(size=len(rows))).astype(int)
    texts = ([*mine[: random.integers(6)], *random.choice(words, n)] for mine, n in zip(own, lengths, strict=True))
    return rows.assign(remarks=[*map(" ".join, texts)])


def _layouts(name: str, rows: pd.DataFrame, random: np.random.Generator) -> dict[str, pd.DataFrame]:
    """The same records, dealt into sources in other ways."""
    if rows[SOURCE].nunique() > 1:
        return {"as given": rows} | ({} if name in UNLISTED_DUPLICATES else {"one table": rows.assign(**{SOURCE: "a"})})
    dealt = rows.assign(**{SOURCE: random.choice(["a", "b"], len(rows))})
    return {
        "as given": rows,
        "many to many": dealt,
        "one to many": dealt[(dealt[SOURCE] == "b") | ~dealt.duplicated([SOURCE, ENTITY])],
        "one to one": dealt.drop_duplicates([SOURCE, ENTITY]),
    }


def tasks_of(name: str, rows: pd.DataFrame, stranger: pd.DataFrame) -> Iterator[Task]:
    """`stranger` is a set about something else altogether."""
    random = np.random.default_rng(zlib.crc32(name.encode()))
    yield Task(name, "whole", rows)
    sample = _some_entities(rows, RESHAPED_RECORDS, random).sample(frac=1, random_state=random)
    layouts = _layouts(name, sample, random)
    shapes = {shape: layout for shape, layout in layouts.items() if shape != "as given"}
    for shape, layout in list(layouts.items())[:2]:
        shapes[f"{shape}, thinned"] = layout.sample(frac=0.5, random_state=random)
        shapes[f"{shape}, few matches"] = _one_each(layout, 0.08, random)
        shapes[f"{shape}, no matches"] = _one_each(layout, 0, random)
    shapes["misplaced"] = _misplaced(sample, random)
    if name in SHARED_BY_RELATIVES:
        for shape, layout in list(layouts.items())[:2]:
            for largest in (3, 12):
                layout = _some_entities(layout, RESHAPED_RECORDS // 2, random).sample(frac=1, random_state=random)
                related = _with_relatives(layout, SHARED_BY_RELATIVES[name], largest, random)
                shapes[f"{shape}, families of {largest}"] = _one_each(related, random.choice([0.3, 0.9]), random)
        for size in (3, 6, 12, 30):
            few = _one_each(_some_entities(sample, 3 * size, random), 0.5, random).groupby(ENTITY).head(3)
            shapes[f"tiny {size} relatives"] = _with_relatives(few, SHARED_BY_RELATIVES[name], 3, random)
    if name in MOVING:
        for shape, layout in list(layouts.items())[:2] * 2:
            related = _with_relatives(layout, SHARED_BY_RELATIVES[name], 2, random)
            shapes[f"{shape}, moving {len(shapes)}"] = _worn(_one_each(related, 0.4, random), MOVING[name], random)
    for layout in layouts.values():
        if layout[SOURCE].nunique() == 1:
            shapes["crowds"] = _with_crowds(layout, random)
    for size in REGISTER_SIZES if name in ROLES else []:
        table, people = register(rows, ROLES[name], size, random)
        sources = random.choice(["a", "b"][: random.choice([1, 1, 2])], size)
        shapes[f"register of {size}"] = table.assign(**{SOURCE: sources, ENTITY: people})
    shapes["small"] = _some_entities(sample, 400, random)
    for number, size in enumerate([2, 2, 3, 3, 4, 5, 6, 8, 10, 12, 20, 40, 80]):
        layout = list(layouts.values())[number % len(layouts)]
        layout = _one_each(layout, random.choice([0, 0.3, 1, 1]), random).groupby(ENTITY).head(4)
        shapes[f"tiny {number}"] = _some_entities(layout, size, random)
    unrelated = [table[table[SOURCE] == table[SOURCE].iloc[0]][:500] for table in (sample, stranger)]
    unrelated = [table.assign(**{SOURCE: source}) for source, table in zip("ab", unrelated, strict=True)]
    shapes["unrelated"] = pd.concat(unrelated).assign(**{ENTITY: lambda both: np.arange(len(both))})
    for shape, layout in list(layouts.items())[:2]:
        shapes[f"remarks on {shape}"] = _with_remarks(_some_entities(layout, RESHAPED_RECORDS // 2, random), random)
    for shape, reshaped in shapes.items():
        if reshaped[SOURCE].nunique() > 1 or name not in UNLISTED_DUPLICATES:
            yield Task(name, shape, reshaped)

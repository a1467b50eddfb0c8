"""Matching tasks for training the prior: each public set as it is, and reshaped into what other users may bring.

The reshapings matter as much as the sets. They show the networks tables with no matches, with few, with duplicates on
one side, with a handful of rows, with junk, and with values in the wrong column.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from invented import MAKERS
from invented.records import ENTITY, SOURCE, Luck

from em_pipeline.entities.clustering import components
from em_pipeline.reading.pairs import read_pairs
from em_pipeline.reading.tables import read_table
from em_pipeline.records.table import Records

RESHAPED_RECORDS = 1200
MOST_RECORDS = 8000
_FILLERS = ["untitled", "no name", "test", "new entry", "various", "to be confirmed", "xxx", "default", "misc"]
# These sets' truth lists only matches between the tables, and a table has many duplicates of its own.
UNLISTED_DUPLICATES = {
    *("dblp_scholar", "walmart_amazon", "amazon_google", "ferc_eia_utilities", "ferc_eia_plants"),
    *("web_addresses", "mexico_tariffs", "hoover_companies", "italy_shiw", "transactions"),
}
SHORT_VALUES = {"italy_shiw", "transactions", "rldata"}  # a worn copy of one of these could be anyone
OWN_TO_A_TWIN = {"febrl3": ["given_name", "soc_sec_id"], "febrl4": ["given_name", "soc_sec_id"]}
# What related things have in common: an author's papers, an album's songs, a brand's products.
SHARED_BY_RELATIVES = {
    "historical_50k": ["birth_place", "postcode_fake", "occupation"],
    "dblp_acm": ["authors", "venue", "year"],
    "dblp_scholar": ["authors", "venue", "year"],
    "cora": ["author", "venue", "year", "publisher", "address", "editor", "volume"],
    "music_20k": ["artist", "album", "year", "language"],
    "walmart_amazon": ["brand", "category"],
    "amazon_google": ["manufacturer", "price"],
    "fodors_zagat": ["addr", "city", "type"],
}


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
        tables = {source: table.dropna(axis=1, how="all").fillna("").astype("str") for source, table in tables.items()}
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


def _with_crowds(rows: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """Records that have no match, except for a few of which there are dozens of mistyped copies."""
    rows, luck = _one_each(rows, 0, random), Luck(int(random.integers(1 << 30)))
    copies = rows.iloc[np.repeat(np.arange(4), [8, 15, 30, 50])].copy()
    for column in rows.columns.drop([SOURCE, ENTITY]):
        copies[column] = [luck.mistyped(value, 0.3) for value in copies[column].fillna("")]
        copies.loc[random.random(len(copies)) < 0.07, column] = ""
    return pd.concat([rows, copies])


def _worn(record: pd.Series, wear: float, scraps: np.ndarray, luck: Luck) -> dict[str, str]:
    """A poorer copy: it lacks values and words, and has picked up stray ones, but contradicts nothing."""
    main = max(record.index, key=lambda column: len(record[column]))
    worn = {}
    for column, value in record.items():
        words = [luck.mistyped(word, wear / 8) for word in value.split() if not luck.chance(wear / 6)] or value.split()
        words = (
            words[: luck.randint(len(words) // 2 + 1, len(words))]
            if len(words) > 3 and luck.chance(wear / 3)
            else words
        )
        if len(words) > 1 and luck.chance(wear / 2):
            at = luck.choice([0, len(words)])
            words[at:at] = luck.choices(scraps, k=luck.randint(1, 3))
        text = "".join(word + " " * (not luck.chance(wear / 12)) for word in words).strip()
        worn[column] = "" if column != main and luck.chance(wear / 2) else text
    return worn


def _with_worn_copies(rows: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """Many records of the last source come again, some of them several times, in every state of repair."""
    luck, values = Luck(int(random.integers(1 << 30))), rows.drop(columns=[SOURCE, ENTITY]).fillna("")
    scraps = values.stack().str.split().explode().dropna().to_numpy()
    last = np.flatnonzero(rows[SOURCE] == rows[SOURCE].max())
    copied = np.repeat(
        last,
        (random.geometric(luck.choice([0.25, 0.5]), len(last)) - 1)
        * (random.random(len(last)) < luck.uniform(0.2, 0.8)),
    )
    copies = pd.DataFrame(
        [_worn(values.iloc[row], luck.random(), scraps, luck) for row in copied], columns=values.columns
    )
    copies = copies.where(rows[values.columns].iloc[copied].notna().to_numpy())
    return pd.concat([rows, copies.assign(**{name: rows[name].to_numpy()[copied] for name in (SOURCE, ENTITY)})])


def _with_siblings(rows: pd.DataFrame, own: list[str], random: np.random.Generator) -> pd.DataFrame:
    """Some entities come again as others, which differ only in these columns."""
    siblings = rows[(random.random(rows[ENTITY].max() + 1) < 0.15)[rows[ENTITY]] & (random.random(len(rows)) < 0.6)]
    donors = random.integers(len(rows), size=rows[ENTITY].max() + 1)[siblings[ENTITY]]
    siblings = siblings.assign(**{column: rows[column].to_numpy()[donors] for column in own})
    together = pd.concat([rows, siblings.assign(**{ENTITY: siblings[ENTITY] + rows[ENTITY].max() + 1})])
    return together[~together.duplicated(together.columns.drop(ENTITY)) & (together[own[0]] != "")]


def _with_junk(rows: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """A crowd of rows whose naming columns hold filler or scraps. They look alike, and are each something else."""
    luck = Luck(int(random.integers(1 << 30)))
    junk = rows.sample(int(len(rows) * luck.uniform(0.02, 0.1)) + 1, random_state=random).copy()
    is_garbled = luck.chance(0.4)
    for column in rows.columns.drop([SOURCE, ENTITY]):
        if rows[column].nunique() > len(rows) / 10 and luck.chance(0.9):
            fillers, word = luck.sample(_FILLERS, 3), luck.choice(["item", "track", "line"])
            numbered = rows[column].str.len().mean() > 60

            def filler(value: str, fillers: list[str] = fillers, word: str = word, numbered: bool = numbered) -> str:
                if is_garbled:
                    return "".join(letter if letter == " " or luck.chance(0.06) else "?" for letter in value)
                if numbered:
                    return " ".join(f"{word} {number + 1}" for number in range(luck.randint(5, 20)))
                return f"{luck.skewed(fillers)} {luck.choice(['', '', luck.randint(1, 30)])}"

            junk[column] = junk[column].map(filler, na_action="ignore").astype("str")
    return pd.concat([rows, junk.assign(**{ENTITY: rows[ENTITY].max() + 1 + np.arange(len(junk))})])


def _without_partners(rows: pd.DataFrame, share: float, random: np.random.Generator) -> pd.DataFrame:
    """The largest source loses the partners of a share of the others' records, and keeps all that resembles them."""
    orphaned = random.random(rows[ENTITY].max() + 1) < share
    is_partner = rows.groupby(ENTITY)[SOURCE].transform("nunique") > 1
    return rows[~(orphaned[rows[ENTITY]] & is_partner & (rows[SOURCE] == rows[SOURCE].mode()[0]))]


def _short_list(rows: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """A few records of one source, against much of the others."""
    short = rows[SOURCE] == rows[SOURCE].value_counts().index[-1]
    listed = rows[short].sample(min(short.sum(), random.integers(30, 300)), random_state=random)
    register = rows[~short]
    return pd.concat(
        [
            listed,
            register[register[ENTITY].isin(listed[ENTITY]) | (random.random(len(register)) < 3000 / len(register))],
        ]
    )


def _one_column(rows: pd.DataFrame) -> pd.DataFrame:
    """Every value in one text."""
    texts = rows.drop(columns=[SOURCE, ENTITY]).fillna("").agg(" ".join, axis=1)
    return rows[[SOURCE, ENTITY]].assign(text=texts.str.slice(0, 300))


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


def _reshaped(name: str, rows: pd.DataFrame, random: np.random.Generator) -> Iterator[tuple[str, pd.DataFrame]]:
    sample = _some_entities(rows, RESHAPED_RECORDS, random).sample(frac=1, random_state=random)
    layouts = _layouts(name, sample, random)
    yield from layouts.items()
    for shape, layout in list(layouts.items())[:2]:
        yield f"thinned, {shape}", layout.sample(frac=0.5, random_state=random)
        yield f"few matches, {shape}", _one_each(layout, 0.08, random)
        if len(rows.columns) > 4 and name not in SHORT_VALUES:
            yield f"worn, {shape}", _with_worn_copies(_some_entities(layout, RESHAPED_RECORDS // 2, random), random)
        if layout[SOURCE].nunique() == 1:
            yield "junk", _with_junk(_one_each(layout, random.choice([0.05, 0.3]), random), random)
            yield "crowds", _with_crowds(layout, random)
        else:
            yield (
                "short list",
                _without_partners(
                    _short_list(layout if len(rows) < 5000 or shape != "as given" else rows, random),
                    random.uniform(0, 0.6),
                    random,
                ),
            )
        if name in OWN_TO_A_TWIN:
            yield f"twins, {shape}", _with_siblings(layout, OWN_TO_A_TWIN[name], random)
        if name in SHARED_BY_RELATIVES:
            related = _with_relatives(layout, SHARED_BY_RELATIVES[name], random.choice([3, 12]), random)
            yield f"families, {shape}", _one_each(related, random.choice([0.3, 0.9]), random)
    yield "no matches", _one_each(sample, 0, random)
    if len(rows.columns) > 4:
        yield "misplaced", _misplaced(sample, random)
        yield "one column", _one_column(sample)
        yield "remarks", _with_remarks(_some_entities(sample, RESHAPED_RECORDS // 3, random), random)
    yield "small", _some_entities(sample, 300, random)
    for number, size in enumerate([2, 3, 5, 10, 25, 70]):
        layout = list(layouts.values())[number % len(layouts)]
        layout = _one_each(layout, random.choice([0, 0.3, 1, 1]), random).groupby(ENTITY).head(4)
        yield f"tiny {size}", _some_entities(layout, size, random)


def tasks_of(name: str, rows: pd.DataFrame, stranger: pd.DataFrame) -> Iterator[Task]:
    """`stranger` is a set about something else altogether."""
    random = np.random.default_rng(zlib.crc32(name.encode()))
    whole = _some_entities(rows, MOST_RECORDS, random)
    yield Task(name, "whole", whole)
    if rows[SOURCE].nunique() == 2:
        yield Task(
            name,
            "fewer partners",
            _without_partners(_some_entities(rows, MOST_RECORDS // 2, random), random.uniform(0.2, 0.9), random),
        )
    if name.startswith("names_"):  # too many, and too alike, for every shape
        yield Task(name, "one table", _some_entities(rows, RESHAPED_RECORDS // 2, random).assign(**{SOURCE: "a"}))
        return
    for shape, reshaped in _reshaped(name, rows, random):
        if reshaped[SOURCE].nunique() > 1 or name not in UNLISTED_DUPLICATES:
            yield Task(name, shape, reshaped)
    unrelated = [table[table[SOURCE] == table[SOURCE].iloc[0]][:300] for table in (whole, stranger)]
    unrelated = [table.assign(**{SOURCE: source}) for source, table in zip("ab", unrelated, strict=True)]
    yield Task(name, "unrelated", pd.concat(unrelated).assign(**{ENTITY: lambda both: np.arange(len(both))}))


def invented_tasks(name: str) -> Iterator[Task]:
    make, sizes = MAKERS[name]
    for number, size in enumerate(sizes):
        yield Task(name, f"invented {number}", make(Luck(f"{name} {number}"), size))

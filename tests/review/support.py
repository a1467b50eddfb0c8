"""What the tests of review, explanations and the report share."""

from tests.projects import entity_ids, read

MARKUP = '<img src=x onerror="window.ran=1"></td><script>window.ran=1</script>{{ 7*7 }}'
FORMULA = "=1+1"
ODD_COLUMN = "<b>note</b>"
PAIR = ["left_source", "left_id", "right_source", "right_id"]


def pairs_in(table):
    return [frozenset([(a, b), (c, d)]) for a, b, c, d in table[PAIR].itertuples(index=False)]


def pair_of(question):
    return frozenset([tuple(question["left"]), tuple(question["right"])])


def true_pairs(folder):
    return set(pairs_in(read(folder / "truth.csv")))


def entities(folder):
    """The published entities, as sets of (source, id), in the order of their ids."""
    ids = entity_ids(folder).astype(int)
    return [frozenset(members.index) for _, members in ids.groupby(ids)]

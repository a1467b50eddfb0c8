"""What the tests of review, explanations and the report share."""

from playwright.sync_api import expect

from em_pipeline import Project
from em_pipeline.review.questions import ActiveLearning
from em_pipeline.review.session import Session
from tests.projects import entity_ids, read

MARKUP = '<img src=x onerror="window.ran=1"></td><script>window.ran=1</script>{{ 7*7 }}'
FORMULA = "=1+1"
ODD_COLUMN = "<b>note</b>"
PAIR = ["left_source", "left_id", "right_source", "right_id"]


def session_of(folder):
    project = Project(folder)
    return Session(project, ActiveLearning(project.answers))


def assert_values_stayed_text(page, where):
    for text in (MARKUP, FORMULA, ODD_COLUMN):
        expect(page.locator(where)).to_contain_text(text)
    assert page.evaluate("window.ran") is None
    assert page.locator("body img, body script").count() == 0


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

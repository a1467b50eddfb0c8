"""The review page in Chromium."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from playwright.sync_api import expect

from em_pipeline import Project
from em_pipeline.config.writing import write_config
from em_pipeline.demo.data import write_sample
from em_pipeline.explaining.findings import Key
from em_pipeline.review.app import page_app
from em_pipeline.review.questions import Turn
from em_pipeline.store.answers import Answers
from em_pipeline.store.files import locked
from tests.projects import edit, entity_ids
from tests.review.support import assert_values_stayed_text, entities
from tests.servers import request, serving

ESSAY = "Called about the delivery, and asked for the invoice to be sent again. " * 30
COPIES = [("crm", f"copy{number}") for number in range(4)]
A, B, C = [("crm", id) for id in "abc"]
PHONE = {"width": 360, "height": 640}


class Listed:
    """Asks about these pairs, in order."""

    title = "Listed"

    def __init__(self, answers, pairs, is_blind):
        self.answers, self.pairs, self.is_blind = answers, pairs, is_blind

    def next(self, findings, said):
        done = [{*answer.keys} for answer in self.answers.read()]
        left = [pair for pair in self.pairs if {*pair} not in done]
        pair = tuple(findings.position(Key(*key)) for key in left[0]) if left else None
        return Turn(pair, f"{len(left)} to go")


@pytest.fixture(scope="module")
def notes_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notes")
    crm = write_sample(folder, people=100).sources[0]
    extra = [
        {"id": "a", "name": "Jürgen Müller", "phone": "(518) 555-4120", "notes": ESSAY + "Pays by card."},
        {"id": "b", "name": "דוד כהן (2)", "email": "x" * 150 + "@example.com", "notes": ESSAY + "Pays in cash."},
        {"id": "c", "name": "Tove Aas", "city": "Bergen", "notes": ESSAY},
        *({"id": id, "name": "Quentin Zabriskie", "city": "Yreka", "zip": "96097"} for _, id in COPIES),
    ]
    edit(crm, lambda rows: pd.concat([rows, pd.DataFrame(extra)]))
    write_config(folder, [crm], ["id"], [], {"ignore": ["notes"]})
    run(folder)
    return folder


@pytest.fixture
def notes(notes_run, tmp_path):
    """One table with long text, several scripts and four copies of a record."""
    return shutil.copytree(notes_run, tmp_path / "project", symlinks=True)


@pytest.fixture
def url(notes):
    """Of a page that asks about a and b, b and c, a and c, and two of the copies."""
    project = Project(notes)
    questions = Listed(project.answers, [(A, B), (B, C), (A, C), COPIES[:2]], is_blind=False)
    with serving(page_app(project, questions)) as server:
        yield server.url


def shown_pair(page):
    return [page.inner_text(f"#{side}-key") for side in ("left", "right")]


def saved(folder):
    return [[*map(":".join, answer.keys), answer.label] for answer in Project(folder).answers.read()]


def ready(page, address):
    page.goto(address)
    expect(page.locator("nav [aria-current=true]")).to_be_visible()
    return page


def press(page, key, tally):
    """`tally` is the counts of same, different and unsure that should follow."""
    page.keyboard.press(key)
    expect(page.locator("#tally")).to_have_text("{} same · {} different · {} unsure".format(*tally))
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def open_entity(page, query):
    page.fill("#search", query)
    expect(page.locator("#found")).to_have_text("1 entity")
    page.click("#results .open")
    expect(page.locator("#results [aria-current=true]")).to_be_visible()


def run(folder):
    with ThreadPoolExecutor() as pool:  # Playwright has this thread's event loop
        pool.submit(Project(folder).run).result()


def test_questions_are_answered_and_undone_from_the_keyboard(page, server, awkward):
    page.goto(server.url)
    assert_values_stayed_text(page, "#pair")
    assert page.locator("#pair mark").count() > 0
    given = []
    for key, label in [("s", "same"), ("D", "different"), ("u", "unsure")]:
        given.append([*shown_pair(page), label])
        page.keyboard.press(key)
        expect(page.locator("#saved")).to_contain_text(f"as {label}")
        assert saved(awkward) == given
        assert shown_pair(page) not in [answer[:2] for answer in given]
    expect(page.locator("#tally")).to_have_text("1 same · 1 different · 1 unsure")

    page.keyboard.press("Control+d")
    page.keyboard.press("z")
    expect(page.locator("#saved")).to_contain_text("undone")
    assert (saved(awkward), shown_pair(page)) == (given[:2], given[2][:2])
    assert all(url.startswith(server.url) for url in page.requested)


def test_a_key_never_answers_a_pair_that_was_not_shown(page, server, awkward):
    page.goto(server.url)
    expect(page.locator("#pair")).to_be_visible()
    first = shown_pair(page)
    with locked(awkward / "labels/.lock"):  # the server is slow to reply
        page.keyboard.type("sdd")
    expect(page.locator("#saved")).to_contain_text("as same")
    assert saved(awkward) == [[*first, "same"]]


def test_a_double_click_or_a_double_tap_gives_one_answer(page, url, notes):
    ready(page, url).click("[data-label=same]")
    expect(page.locator("#left-key")).to_have_text("crm:b")
    page.clock.install()
    page.clock.fast_forward(5000)  # however slow it is
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.keyboard.press("Space")

    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    press(page, "d", (1, 1, 0))
    page.keyboard.press("d")
    press(page, "u", (1, 1, 1))
    assert [label for *_, label in saved(notes)] == ["same", "different", "unsure"]


def test_each_tab_undoes_its_own_steps_and_any_answer_can_be_changed_or_restored(new_page, url, notes):
    one = ready(new_page(), url)
    press(one, "s", (1, 0, 0))
    press(one, "u", (1, 0, 1))
    other = ready(new_page(), url)
    press(other, "d", (1, 1, 1))
    one.click("#undo")
    expect(one.locator("#left-key")).to_have_text("crm:b")
    one.keyboard.press("Space")
    one.reload()
    expect(one.locator("#left-key")).to_have_text("crm:b")
    assert saved(notes) == [["crm:a", "crm:b", "same"], ["crm:a", "crm:c", "different"]]
    press(one, "y", (1, 1, 1))

    other.click("nav >> text=Answers")
    other.click("#steps li:has(.same) >> text=Change to different")
    expect(other.locator("#steps .replaced")).to_have_count(1)
    other.locator("#steps li", has_text="Tove").last.get_by_text("Take back").click()
    expect(other.locator("#tally")).to_have_text("0 same · 1 different · 1 unsure")
    other.click("#steps .withdrawn >> text=Restore")
    expect(other.locator("#steps .withdrawn")).to_have_count(0)
    other.click("#steps .replaced >> text=Restore")
    expect(other.locator("#tally")).to_have_text("1 same · 1 different · 1 unsure")


def test_an_answer_against_earlier_ones_asks_which_holds(new_page, url, notes):
    page, stale = ready(new_page(), url), ready(new_page(), url)
    press(page, "s", (1, 0, 0))
    stale.keyboard.press("d")
    expect(stale.locator("dialog li")).to_have_count(2)
    stale.keyboard.press("Escape")
    press(stale, "s", (1, 0, 0))
    press(ready(page, url), "s", (2, 0, 0))

    before = saved(notes)
    page.keyboard.press("d")
    expect(page.locator("dialog li")).to_have_count(3)
    assert saved(notes) == before
    page.locator("dialog li", has_text="Now").get_by_role("button").click()
    expect(page.locator("#saved")).to_contain_text("as same")
    expect(page.locator("#tally")).to_contain_text("3 same")
    press(page, "z", (2, 0, 0))
    page.keyboard.press("d")
    page.locator("dialog li", has_text="crm:b").filter(has_text="crm:c").get_by_role("button").click()
    expect(page.locator("#tally")).to_contain_text("1 same · 2 different")
    run(notes)
    ids = entity_ids(notes)
    assert ids[A] == ids[B] != ids[C]


def test_the_button_applies_a_split_of_copies_and_the_page_follows_the_run(page, url, notes):
    ready(page, f"{url}#entities")
    open_entity(page, "zabriskie")
    page.check("#records >> text=copy0")
    page.click("#split")
    expect(page.locator("#found")).to_have_text("2 entities")
    numbers = {text.split()[1] for text in page.locator("#results small:last-child").all_inner_texts()}
    waiting = page.inner_text("#waiting")

    config = (notes / "pipeline.yaml").read_text()
    (notes / "pipeline.yaml").write_text(config.replace("crm.csv", "gone.csv"))
    page.click("#run")
    expect(page.locator("#run-error")).to_contain_text("gone.csv", timeout=120_000)
    (notes / "pipeline.yaml").write_text(config)
    page.click("#run")
    expect(page.locator("#run")).to_be_disabled()
    expect(page.locator("#notice")).to_contain_text("A run finished", timeout=120_000)
    expect(page.locator("#waiting")).to_be_empty()
    expect(page.locator("#records .tag")).to_have_count(0)
    ids = entity_ids(notes)[COPIES]
    assert (sorted(ids.value_counts()), set(ids)) == ([1, 3], numbers)

    page.click("#undo")
    expect(page.locator("#found")).to_have_text("1 entity")
    expect(page.locator("#waiting")).to_have_text(waiting)


def test_new_results_leave_open_what_the_reviewer_is_reading(page, url, notes):
    ready(page, url).click("#in-full")
    expect(page.locator("#pair")).to_contain_text("Pays by card.")
    page.click("nav >> text=Entities")
    open_entity(page, "crm:a")
    page.click("#records >> text=Show in full")
    page.fill("#search", "zabriskie")
    page.click("#results li:has-text('Zabriskie') >> text=Join…")
    expect(page.locator("#joining")).to_be_visible()

    edit(notes / "crm.csv", lambda rows: pd.concat([rows, rows.tail(1).assign(id="copy4")]))
    run(notes)
    expect(page.locator("#notice")).to_contain_text("A run finished")
    expect(page.locator("#joining")).to_contain_text("copy4")
    expect(page.locator("#records")).to_contain_text("Pays by card.")
    page.click("nav >> text=Questions")
    expect(page.locator("#pair")).to_be_visible()
    expect(page.locator("#pair")).to_contain_text("Pays by card.")


def test_a_split_and_a_join_made_in_the_page_hold_after_a_run(page, server, awkward):
    parted, first, second = [sorted(members) for members in entities(awkward) if len(members) == 2][5:8]

    def search_for(record):
        page.fill("#search", "")
        page.type("#search", ":".join(record))  # it holds the letters that answer questions
        expect(page.locator("#found")).to_have_text("1 entity")

    page.goto(f"{server.url}#entities")
    expect(page.locator("#records")).to_be_visible()
    search_for(parted[1])
    page.click("#results .open")
    expect(page.locator("#records")).to_contain_text(parted[0][1])
    assert_values_stayed_text(page, "#records")
    page.click("#links >> text=Why?")
    expect(page.locator("#why")).to_contain_text("Column by column")
    assert saved(awkward) == []
    page.check(f"#records >> text={parted[0][1]}")
    page.click("#split")
    expect(page.locator("#records")).to_contain_text("changes at the next run")
    expect(page.locator("#records tbody tr")).to_have_count(1)

    search_for(first[1])
    page.click("#results .open")
    expect(page.locator("#records")).to_contain_text(first[1][1])
    search_for(second[1])
    page.click("#results >> text=Join…")
    page.click("#join")
    expect(page.locator("#records tbody tr")).to_have_count(4)

    numbers = {}
    for record in (*parted, first[0]):
        open_entity(page, ":".join(record))
        numbers[record] = page.inner_text("#records h2").split()[1]

    run(awkward)
    expect(page.locator("#notice")).to_contain_text("A run finished")
    assert entity_ids(awkward)[list(numbers)].to_dict() == numbers
    assert frozenset(first + second) in entities(awkward)
    assert not any(set(parted) <= members for members in entities(awkward))
    page.reload()
    search_for(second[1])
    page.click("#results .open")
    expect(page.locator("#records tbody tr")).to_have_count(4)
    expect(page.locator("#records .tag")).to_have_count(0)
    expect(page.locator("#waiting")).to_be_empty()


def test_search_ignores_accents_and_formats_reaches_every_result_and_survives_a_reload(page, url, notes):
    ready(page, f"{url}#entities")
    page.click("#more-results")
    expect(page.locator("#results li")).to_have_count(60)
    page.click("#more-results")
    expect(page.locator("#results li")).to_have_count(len(entities(notes)))
    expect(page.locator("#more-results")).to_be_hidden()
    for query in ("jurgen MULLER", "5185554120", "+1 518.555.4120", "518-555-4120"):
        open_entity(page, query)
        expect(page.locator("#records")).to_contain_text("Jürgen Müller")
    open_entity(page, "yreka")
    page.check("#records >> text=copy2")
    page.reload()
    expect(page.locator("#search")).to_have_value("yreka")
    expect(page.get_by_label("crm:copy2")).to_be_checked()


def test_long_values_are_readable_and_can_be_seen_in_full(page, url):
    ready(page, url)
    expect(page.locator("#pair tr", has_text="notes").locator("mark")).to_have_text(["…", "…"])
    page.click("#in-full")
    expect(page.locator("#pair")).to_contain_text(ESSAY + "Pays in cash.")
    page.click("nav >> text=Entities")
    open_entity(page, "crm:a")
    page.click("#records >> text=Show in full")
    expect(page.locator("#records")).to_contain_text(ESSAY + "Pays by card.")
    assert page.locator("#records .long").bounding_box()["width"] > 300


def test_on_a_phone_the_next_pair_starts_at_its_top_and_errors_are_in_view(new_page, url, notes):
    page = ready(new_page(viewport=PHONE), url)
    hebrew = page.locator("#pair td", has_text="דוד")
    assert hebrew.evaluate("cell => getComputedStyle(cell).direction") == "rtl"
    assert hebrew.bounding_box()["width"] > PHONE["width"] / 3
    page.evaluate("scrollTo(0, 400)")
    expect(page.locator("#left-key")).not_to_be_in_viewport()
    expect(page.locator("[data-label=same]")).to_be_in_viewport()
    # The key that is S on an American keyboard, on a Russian one.
    page.dispatch_event("body", "keydown", {"key": "\u044b", "code": "KeyS"})
    expect(page.locator("#left-key")).to_have_text("crm:b")
    assert page.evaluate("scrollY") == 0
    for view in ("Entities", "Answers", "Questions"):
        page.click(f"nav >> text={view}")
        expect(page.locator(f"#{view.lower()}-view")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

    page.evaluate("scrollTo(0, 300)")
    (notes / "labels/answers.jsonl").write_text("damaged\n")
    page.keyboard.press("d")
    expect(page.locator("#error")).to_contain_text("answers.jsonl, line 1: not an answer")
    expect(page.locator("#error")).to_be_in_viewport()
    assert shown_pair(page) == ["crm:b", "crm:c"]


def test_a_blind_page_keeps_its_own_answers_and_shows_nothing_of_the_results(page, notes):
    answers = Answers(notes, "blind.jsonl")
    with serving(page_app(Project(notes), Listed(answers, [(A, B)], is_blind=True))) as server:
        press(ready(page, f"{server.url}#entities"), "s", (1, 0, 0))
        expect(page.locator("#no-question")).to_be_visible()
        expect(page.locator("#note")).to_have_text("0 to go")
        expect(page.locator("nav a:visible")).to_have_text(["Questions", "Answers"])
        expect(page.locator("#run")).to_be_hidden()
        assert request(server.port, "POST", "/api/entity", {"record": A})[0] == 404
    assert ([answer.keys for answer in answers.read()], saved(notes)) == ([(A, B)], [])

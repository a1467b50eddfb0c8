"""The review page and the report in Chromium."""

from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from em_pipeline import Project
from tests.projects import read
from tests.review.support import FORMULA, MARKUP, ODD_COLUMN, entities


def shown_pair(page):
    return [page.inner_text(f"#{side}-key") for side in ("left", "right")]


def saved(folder):
    answers = Project(folder).answers.read()
    return [[f"{a.left_source}:{a.left_id}", f"{a.right_source}:{a.right_id}", a.label] for a in answers]


def assert_values_stayed_text(page, where):
    for text in (MARKUP, FORMULA, ODD_COLUMN):
        expect(page.locator(where)).to_contain_text(text)
    assert page.evaluate("window.ran") is None
    assert page.locator("body img, body script").count() == 0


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
    with server.turn:  # the server is slow to reply
        page.keyboard.type("sdd")
    expect(page.locator("#saved")).to_contain_text("as same")
    assert saved(awkward) == [[*first, "same"]]


def test_an_answer_that_cannot_be_saved_is_reported_and_its_question_stays(page, server, awkward):
    page.goto(server.url)
    expect(page.locator("#pair")).to_be_visible()
    first = shown_pair(page)
    (awkward / "labels").mkdir(exist_ok=True)
    (awkward / "labels/answers.jsonl").write_text("damaged\n")
    page.keyboard.press("s")
    expect(page.locator("#error")).to_contain_text("answers.jsonl, line 1: not an answer")
    assert shown_pair(page) == first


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

    with ThreadPoolExecutor() as pool:  # Playwright has this thread's event loop
        pool.submit(Project(awkward).run).result()
    assert frozenset(first + second) in entities(awkward)
    assert not any(set(parted) <= members for members in entities(awkward))
    page.reload()
    search_for(second[1])
    page.click("#results .open")
    expect(page.locator("#records tbody tr")).to_have_count(4)
    expect(page.locator("#records .tag")).to_have_count(0)
    expect(page.locator("#waiting")).to_be_empty()


def test_the_report_stands_alone_and_agrees_with_the_tables(page, awkward_run):
    address = (awkward_run / "output/report.html").as_uri()
    page.goto(address)
    assert page.requested == [address]
    assert_values_stayed_text(page, "#least-certain")
    matches, records = (read(awkward_run / f"output/{name}.csv") for name in ("matches", "entities"))
    counts = [len(records), len(matches), records["entity_id"].nunique()]
    assert page.locator("#figures b").all_inner_texts()[:3] == [f"{count:,}" for count in counts]
    expect(page.locator("#figures .tag")).to_have_text(["estimate", "estimate"])

    weakest = matches.loc[matches["score"].astype(float).sort_values(kind="stable").index[:3]]
    keys = [
        f"{row[f'{side}_source']}:{row[f'{side}_id']}" for _, row in weakest.iterrows() for side in ("left", "right")
    ]
    assert page.locator("#least-certain .key").all_inner_texts()[:6] == keys
    entity_of = dict(zip(records["source"] + ":" + records["id"], records["entity_id"], strict=True))
    misses = [entity_of[key] for key in page.locator("#nearest-misses .key").all_inner_texts()]
    assert len(misses) == 20
    assert all(one != other for one, other in zip(misses[::2], misses[1::2], strict=True))

    sizes = records["entity_id"].value_counts().value_counts()
    assert page.locator("#sizes rect").all_text_contents()[:3] == [f"{n}: {sizes.get(n, 0)}" for n in (1, 2, 3)]
    expect(page.locator("#columns tr", has_text="dob")).to_contain_text("birth_date")
    expect(page.locator("#columns tr", has_text=ODD_COLUMN)).to_contain_text("ignored")
    for width in (1280, 400):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width

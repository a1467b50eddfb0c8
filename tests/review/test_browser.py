"""The report in Chromium."""

from playwright.sync_api import expect

from tests.projects import read
from tests.review.support import ODD_COLUMN, assert_values_stayed_text


def test_the_report_stands_alone_and_agrees_with_the_tables(page, awkward_run):
    address = (awkward_run / "output/report.html").as_uri()
    page.goto(address)
    assert page.requested == [address]
    assert_values_stayed_text(page, "#least-certain")
    matches, records = (read(awkward_run / f"output/{name}.csv") for name in ("matches", "entities"))
    sizes = records["entity_id"].value_counts().value_counts()
    figures = page.locator("#figures b").all_inner_texts()
    assert [figures[0], *figures[-2:]] == [f"{count:,}" for count in (len(records), sizes[1], sizes.sum())]

    weakest = matches.loc[matches["score"].astype(float).sort_values(kind="stable").index[:3]]
    keys = [
        f"{row[f'{side}_source']}:{row[f'{side}_id']}" for _, row in weakest.iterrows() for side in ("left", "right")
    ]
    assert page.locator("#least-certain .key").all_inner_texts()[:6] == keys
    entity_of = dict(zip(records["source"] + ":" + records["id"], records["entity_id"], strict=True))
    misses = [entity_of[key] for key in page.locator("#nearest-misses .key").all_inner_texts()]
    assert len(misses) == 20
    assert all(one != other for one, other in zip(misses[::2], misses[1::2], strict=True))

    drawn = page.locator("#largest figure").first
    assert len({entity_of[key] for key in drawn.locator(".key").all_inner_texts()}) == 1
    assert drawn.locator("circle").count() == sizes.index.max()
    assert page.locator("#sizes rect").all_text_contents()[:3] == [f"{n}: {sizes.get(n, 0)}" for n in (1, 2, 3)]
    expect(page.locator("#columns tr", has_text="dob")).to_contain_text("birth_date")
    expect(page.locator("#columns tr", has_text=ODD_COLUMN)).to_contain_text("ignored")
    for width in (1280, 400):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width

    page.emulate_media(media="print")
    edges = page.locator("td, .pair p").evaluate_all("cells => cells.map(cell => cell.getBoundingClientRect().right)")
    assert max(edges) <= width

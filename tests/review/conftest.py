import shutil

import pandas as pd
import pytest

from em_pipeline import Project
from em_pipeline.config.writing import write_config
from em_pipeline.demo.data import write_sample
from em_pipeline.review.app import page_app
from em_pipeline.review.questions import ActiveLearning
from tests.projects import edit
from tests.review.support import FORMULA, MARKUP, ODD_COLUMN
from tests.servers import serving


@pytest.fixture(scope="session")
def awkward_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    crm, shop = write_sample(folder, people=400).sources

    def with_copy_and_blank(rows):
        extra = [rows[:1].assign(id="copy:1"), pd.DataFrame({"id": ["007"]})]
        return pd.concat([rows.assign(**{ODD_COLUMN: MARKUP}), *extra]).fillna({ODD_COLUMN: MARKUP})

    edit(crm, with_copy_and_blank)
    edit(shop, lambda rows: rows.assign(**{ODD_COLUMN: FORMULA}))
    write_config(folder, [crm, shop], ["id", "customer_id"], [], {"ignore": [ODD_COLUMN]})
    Project(folder).run()
    return folder


@pytest.fixture
def awkward(awkward_run, tmp_path):
    """A project that has run once. Every crm record holds markup, and every shop record a formula. crm:copy:1 is a
    copy of crm's first row, and crm:007 is blank."""
    return shutil.copytree(awkward_run, tmp_path / "project", symlinks=True)


@pytest.fixture
def server(awkward):
    project = Project(awkward)
    with serving(page_app(project, ActiveLearning(project.answers))) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def new_page(browser):
    """Opens tabs, and fails its test if a script raises. `page.requested` lists every address that one asked for."""
    pages, errors = [], []

    def opened(**options):
        pages.append(page := browser.new_page(**options))
        page.requested = []
        page.on("request", lambda request: page.requested.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        return page

    yield opened
    for page in pages:
        page.close()
    assert not errors


@pytest.fixture
def page(new_page):
    return new_page()

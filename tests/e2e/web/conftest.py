"""Chromium, which can reach only this machine. A test fails on any error in its console."""

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.programs import debian_programs
from harness.site import TIMEOUT_SECONDS
from replayforge import Client
from replayforge.service.api.server import serving
from replayforge.service.controller import idle_context
from replayforge.service.settings import Settings
from tests.support.browsing import TOKEN, Visitor

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session, since Playwright's event loop would stop other tests' own."""
    [chromium] = debian_programs("chromium")
    expect.set_options(timeout=1000 * TIMEOUT_SECONDS)  # a busy machine is slow to start a run
    with sync_playwright() as playwright:
        yield (browser := playwright.chromium.launch(executable_path=chromium, args=_FLAGS))
        browser.close()


@pytest.fixture
def visitor(browser):
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    context.set_default_timeout(1000 * TIMEOUT_SECONDS)
    visitor = Visitor(context.new_page())
    yield visitor
    context.close()
    assert visitor.errors == []


@pytest.fixture
def context(tmp_path):
    """The real API and store, with no reconciler to move the runs."""
    with idle_context(Settings(data_dir=tmp_path / "data", allow_code=True)) as context:
        yield context


@pytest.fixture
def url(context, visitor):
    with serving(context, TOKEN) as url:
        yield url
        visitor.page.close()  # or it would poll a server that has ended


@pytest.fixture
def admin(url):
    with Client(url, TOKEN) as client:
        yield client

"""Uses the web page as a person does: by what its parts are called."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect

HTML = "<img src=x onerror=alert(1)><b>bold</b> & so on"
TOKEN = "a-test-token"
SPEC = {"env": {"id": "CartPole-v1"}, "agent": {"type": "dqn"}, "stop": {"env_steps": 5000}}
LOWEST_COST = {"info": {"cost": "sum"}, "metric": "info_cost", "direction": "min"}


def rewrite(context, id_, history=None, **fields):
    """Stores what a reconciler would have."""
    assert context.store.save(context.store.get(id_).model_copy(update=fields), history)


class Visitor:
    def __init__(self, page):
        self.page, self.errors = page, []
        page.on("console", self._log)
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.on("dialog", lambda dialog: self.errors.append(f"a script ran: {dialog.dismiss()}"))

    def _log(self, entry):
        if entry.type == "error":
            self.errors.append(f"{entry.text} at {entry.location['url']}")

    def sign_in(self, address, token):
        self.page.goto(address)
        self.field("Token").fill(token)
        self.page.keyboard.press("Enter")
        expect(self.button("Sign out")).to_be_visible()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def field(self, name):
        return self.page.get_by_label(re.compile(f"^{name}")).first

    def card(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def rows(self, table):
        return self.page.get_by_role("table", name=table, exact=True).locator("tbody tr")

    def open_tab(self, name):
        self.page.get_by_role("navigation", name="Parts of the run").get_by_text(name).click()

    def stat(self, name):
        return self.page.locator(".stat").filter(has=self.page.get_by_text(name, exact=True))

    def refresh(self):
        """As on a return to the tab, which spares a test the wait for the next poll."""
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def sees(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()

    def sees_state(self, state):
        expect(self.page.locator(".title .badge")).to_have_text(state)

    def sees_no_html(self):
        assert self.page.locator("main img, b:text-is('bold')").count() == 0

    def download(self, button):
        with self.page.expect_download() as download:
            self.button(button).click()
        return download.value.path()

    @property
    def shown_id(self):
        return self.page.locator(".facts code").text_content()

    @contextmanager
    def refused(self, cause):
        """Chromium itself logs each request that fails, so that is not the page's error here."""
        yield
        self.page.wait_for_timeout(100)
        logged = [x for x in self.errors if x.startswith("Failed to load resource") and cause in x]
        assert logged
        self.errors[:] = [error for error in self.errors if error not in logged]

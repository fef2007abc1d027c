"""Headless Chromium, for the console and the storefront."""

import pytest
from playwright.sync_api import expect, sync_playwright

from support.processes import program

expect.set_options(timeout=60_000)
# A request that a test holds back must not time out because the machine is busy.
_PATIENCE = """{
  const timeout = AbortSignal.timeout.bind(AbortSignal);
  AbortSignal.timeout = (ms) => timeout(ms * (window.patience ?? 12));
}"""


@pytest.fixture(scope="module")
def browser():
    """Playwright holds an event loop, so the commands that need their own must come first."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """A page that must have no error and call no other site, and nor must the tabs beside it."""
    problems = []
    with browser.new_context() as context:
        context.set_default_timeout(60_000)
        context.add_init_script(_PATIENCE)
        context.on("weberror", lambda failure: problems.append(failure.error))
        context.on("console", lambda message: "Security Policy" in message.text and problems.append(message.text))
        context.on("request", lambda request: "//127.0.0.1:" in request.url or problems.append(request.url))
        yield context.new_page()
    assert problems == []

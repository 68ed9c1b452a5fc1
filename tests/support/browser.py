"""Drives Chromium for the tests and benchmarks of report.html."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

_NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
_FLAGS = ["--disable-gpu", "--disable-lcd-text"]  # greyscale text makes smaller screenshots
MARKUP = '</script><img src=x onerror="document.title=1">{{7*7}}&amp;<!--'
CHROMIUM = next(filter(None, map(shutil.which, _NAMES)), None)


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
        yield browser
        browser.close()


def open_report(tab, path, fragment=""):
    """Open the page, and wait until it has drawn everything."""
    tab.goto(path.as_uri() + fragment)
    tab.wait_for_selector("body[data-state]", state="attached")
    assert tab.get_attribute("body", "data-state") == "ready", tab.inner_text("#trouble")


def texts(tab, selector):
    return [" ".join(text.split()) for text in tab.locator(selector).all_text_contents()]


def text(tab, selector):
    return " ".join(texts(tab, selector))

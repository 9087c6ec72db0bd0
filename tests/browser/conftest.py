import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("install chromium to run the tests that need a browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)

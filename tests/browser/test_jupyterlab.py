"""A learner's copy of a lesson, in JupyterLab as the teaching guide starts it."""

import os
import secrets
import subprocess
import sys
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support import free_port

from helpers.course.workshop import write_workshop

SLOW = 180_000  # milliseconds, for a busy machine


@pytest.fixture
def lesson_10(browser, tmp_path, out):
    write_workshop(Path(__file__).parents[2], out)
    port, token = free_port(), secrets.token_hex()
    options = f"--no-browser --allow-root --ip 127.0.0.1 --port {port} --LabApp.news_url=None"
    options += " --LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"
    options += " --LabApp.extension_manager=readonly"
    own = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    command = [sys.executable, "-m", "jupyterlab", out, *options.split()]
    with subprocess.Popen(command, env=os.environ | own | {"JUPYTER_TOKEN": token}) as server:
        try:
            while server.poll() is None and not list(tmp_path.glob("RUNTIME/jpserver-*.json")):
                time.sleep(0.2)
            page = browser.new_page()
            page.set_default_timeout(SLOW)
            path = "lab/tree/notebooks/10_interview_prep.ipynb"
            page.goto(f"http://127.0.0.1:{port}/{path}?token={token}")
            page.get_by_text("| Idle").wait_for()
            yield page
        finally:
            server.terminate()


def test_a_learner_runs_a_lesson_and_follows_a_link(lesson_10):
    page = lesson_10
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator('[data-command="runmenu:run-all"]').click()
    expect(page.get_by_text("The cheat sheet in English")).to_have_count(1, timeout=SLOW)
    assert page.get_by_text("grow_matrix: not attempted").count() == 1
    assert page.locator(".widget-slider").count() and not page.get_by_text("Traceback").count()

    page.get_by_role("link", name="glossary").first.click()
    expect(page.get_by_role("tab", name="glossary.md")).to_be_visible(timeout=SLOW)

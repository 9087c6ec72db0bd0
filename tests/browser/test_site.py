"""The site from `make site`, opened as files in a real browser."""

from pathlib import Path
from urllib.parse import quote

import nbformat
import pytest
from playwright.sync_api import expect

import helpers

ROOT = Path(__file__).parents[2]
SITE = ROOT / "outputs/site"
pytestmark = pytest.mark.skipif(not SITE.exists(), reason="run `make site` first")


@pytest.fixture
def visit(browser):
    """Opens a page on a phone-sized screen, and fails if the page logs an error."""
    errors, page = [], browser.new_page(viewport={"width": 390, "height": 800}, offline=True)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: line.type == "error" and errors.append(line.text))
    yield lambda path: (page.goto(f"{SITE.as_uri()}/{path}"), page)[1]
    assert errors == []


def test_search_finds_chinese_inside_sentences(visit):
    for term in ("词表", "遗忘", "分词器", "<think>"):
        page = visit(f"search.html?q={quote(term)}")
        links = page.locator("#results a").evaluate_all("all => all.map(a => a.pathname)")
        pages = {path.stem for path in ROOT.glob("docs/*.md") if term in path.read_text("utf-8")}
        for path in ROOT.glob("notebooks/*.ipynb"):
            if any(term in cell.source for cell in nbformat.read(path, 4).cells):
                pages.add(path.stem)
        assert pages and pages <= {Path(link).stem for link in links}
        assert set(page.locator("#results mark").all_inner_texts()) == {term}
    page.locator("#results a").first.click()
    expect(page.locator(":target").first).to_contain_text("<think>")


def test_a_lesson_on_a_phone(visit):
    page = visit("notebooks/02_initialization_and_gradient_shock.html")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert (
        SITE / "notebooks" / page.locator(".how-to-run a[download]").get_attribute("href")
    ).exists()
    figure = page.locator(".cell_output img").first
    assert figure.get_attribute("alt").startswith("The five steps")
    assert figure.bounding_box()["width"] > 500
    figure.click()
    assert Path(page.url.removeprefix("file://")).exists() and page.url.endswith(".png")


def test_outputs_keep_their_order(visit):
    for name in ("02_initialization_and_gradient_shock", "05_staged_continual_pretraining"):
        cells = nbformat.read(ROOT / f"notebooks/{name}.ipynb", 4).cells
        printed = [output.output_type == "stream" for c in cells for output in c.get("outputs", ())]
        outputs = visit(f"notebooks/{name}.html").locator(".cell_output > *")
        assert (
            outputs.evaluate_all("all => all.map(e => e.classList.contains('stream'))") == printed
        )


def test_the_api_tables_link_to_every_entry(visit):
    page = visit("docs/api.html")
    linked = page.locator("article a.reference").evaluate_all("all => all.map(a => a.hash)")
    for name in (*helpers.__all__, "Plan.resolve"):
        assert any(link.startswith(f"#helpers.{name}") for link in linked), name
        assert page.locator(f'[id="helpers.{name}"]').count() == 1


def test_the_cheat_sheet_has_one_column_on_a_phone_and_prints_on_one_page(visit):
    page = visit("cheat-sheet.html")
    assert len({each.bounding_box()["x"] for each in page.locator("h2").all()}) == 1
    assert page.pdf(format="A4").count(b"/Type /Page\n") == 1

"""`report.html` in a real browser."""

import shutil

import helpers


def test_a_report_is_whole_offline_and_fits_a_phone(browser, corpus_file, tmp_path, out):
    corpus = shutil.copy(corpus_file, tmp_path / "<img src=x> $a$.txt")
    options = {"new_tokens": 50, "init": "mean_of_pieces", "eval_bytes": 1000, "replay": "en"}
    report = helpers.run("tiny", corpus, out, plan=helpers.Plan(steps=4, batch_size=2), **options)
    page, requests = browser.new_page(viewport={"width": 390, "height": 800}, offline=True), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((out / "report.html").as_uri())
    assert requests == [page.url]
    text = page.inner_text("body")
    assert "<img src=x> $a$.txt" in text and report["verdict"][:30] in text
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.evaluate("[...document.images].every(image => image.naturalWidth && image.alt)")

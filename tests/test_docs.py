"""The manual's examples run, and its links lead somewhere."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import papermill
import pytest
from manual import ROOT, blocks, commands
from support import TINY

import helpers
from helpers.cli import main
from helpers.course.real_tokenizers import mistral_tokenizer
from helpers.course.shapes import narrow_model, save_native

PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("notebooks/*.ipynb")),
]


def test_the_commands(corpus_file, english, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_native(narrow_model(mistral_tokenizer("v1")), Path("mistral-7B-v0.1"))
    pages = "commands", "initializers", "training", "deployment"
    lines = [line for page in pages for line in commands(f"{page}.md")]
    Path("en.txt").write_text("\n".join(english), encoding="utf-8")
    shorter = {"zh": str(corpus_file), "en": "en.txt"}  # than the 17 MB that are built in
    for _, *words in lines:
        words += ["--batch-size", "2"] * (words[0] in ("run", "train"))
        assert main([shorter.get(word, word) for word in words]) == 0, words
    assert len(lines) == 11


def test_the_chat_job_on_a_stand_in(corpus_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = Path(shutil.copytree(TINY, "HuggingFaceTB/SmolLM2-135M-Instruct"))
    (model / "chat_template.jinja").write_text(
        "{% for m in messages %}{{ m.content + eos_token }}{% endfor %}"
    )
    shutil.copy(corpus_file, "thai.txt")
    Path("markers.txt").write_text("<answer>\n</answer>\n")
    Path("chats.jsonl").write_text(blocks("chat.md", "json")[0])
    run, audit = (line[1:] for line in commands("chat.md"))
    limit = run.index("--minutes")
    run[limit : limit + 2] = "--steps", "12"  # so that the clock does not decide what is tested
    assert [main([*run, "--new-tokens", "2000", "--batch-size", "2"]), main(audit)] == [0, 0]
    exec(blocks("chat.md", "python")[0], scope := {})
    assert scope["tokenizer"].encode("<answer></answer>")[1:] == [4048, 4049]


def test_the_readmes_command_on_a_stand_in(corpus_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(TINY, "HuggingFaceTB/SmolLM2-135M")
    shutil.copy(corpus_file, "my-text.txt")
    (line,) = [line[1:] for line in commands("../README.md") if line[0].endswith("vocabx")]
    assert main([*line, "--steps", "2", "--eval-bytes", "500"]) == 0
    assert Path("outputs/mine/report.html").exists()


def test_the_papermill_command():
    ((_, *words),) = commands("reruns.md")
    done = subprocess.run(
        [sys.executable, "-m", "papermill", *words], cwd=ROOT, capture_output=True
    )
    assert done.returncode == 0 and b"new_tokens: int" in done.stdout


def test_the_api_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("api.md", "python")), {})
    assert Path("with-ends/config.json").exists()


def test_the_sweep_on_a_shorter_corpus(kernel, corpus_file, tmp_path, monkeypatch):
    def execute(lesson, output, settings):
        shorter = {"corpus": str(corpus_file), "replay": "en-docs", "batch_size": 2}
        kernel.rerun(nbformat.read(ROOT / lesson, 4), output, settings | shorter)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(papermill, "execute_notebook", execute)
    exec("\n".join(blocks("reruns.md", "python")), scope := {})
    assert [run["new_tokens"] for run in scope["results"]] == [256, 2048]
    assert Path("sweep/sweep.png").exists()


def test_the_api_page_names_everything():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in helpers.__all__ if f"`{name}" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".ipynb":
        text = "\n".join(
            c.source for c in nbformat.reads(text, 4).cells if c.cell_type == "markdown"
        )
    links = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []

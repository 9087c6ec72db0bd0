"""The interview questions, from `questions.toml`: as a lesson, flashcards and cheat sheets."""

import csv
import os
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from helpers.errors import VocabError

LEVELS = ("main", "basic", "intermediate", "advanced")
LESSONS = {
    name[:2]: f"{name}.ipynb"
    for name in (
        "00_token_tax",
        "01_embed_tokens_and_lm_head",
        "02_initialization_and_gradient_shock",
        "03_llama3_style_expansion",
        "04_mistral_offset_layout",
        "05_staged_continual_pretraining",
        "06_merging_tokenizers",
        "07_was_it_worth_it",
        "08_beyond_averaging",
        "09_debugging_clinic",
        "11_your_own_model",
        "12_transformers_and_peft",
        "13_a_real_model",
        "14_a_chat_model",
        "15_deployment",
    )
}
_HERE = Path(__file__).parent
_LABELS = {
    "en": {
        "tag": "en",
        "answer": "Answer in English",
        "short": "30-second answer in English",
        "long": "2-minute answer in English",
        "wrong": "A common wrong answer:",
    },
    "zh": {
        "tag": "zh-Hans",
        "answer": "中文回答",
        "short": "中文回答（30 秒）",
        "long": "中文回答（2 分钟）",
        "wrong": "常见的错误回答：",
    },
}


@dataclass(frozen=True)
class Wording:
    """A question and its answers in one language. `questions.toml` explains the fields."""

    language: str
    ask: str
    gist: str
    answer: str
    wrong: str
    long_answer: str = ""

    def short_html(self) -> str:
        """The short answer, followed by the common wrong one."""
        labels = _LABELS[self.language]
        return (
            f'<p lang="{labels["tag"]}">{_inline(self.answer)}</p>'
            f'<p lang="{labels["tag"]}"><i>{labels["wrong"]}</i> {_inline(self.wrong)}</p>'
        )

    def long_html(self) -> str:
        """The 2-minute answer in a fold of its own, or nothing if there is none."""
        labels, lines = _LABELS[self.language], self.long_answer.splitlines()
        body = "".join(f'<p lang="{labels["tag"]}">{_inline(line)}</p>' for line in lines)
        return _fold(labels["long"], body) if body else ""

    def folded_html(self) -> str:
        """Every answer, each folded apart."""
        summary = _LABELS[self.language]["short" if self.long_answer else "answer"]
        return _fold(summary, self.short_html()) + self.long_html()


@dataclass(frozen=True)
class Question:
    """A question's level, the lesson that answers it, and its wording in "en" and "zh"."""

    level: str
    lesson: str
    wordings: dict[str, Wording]


def questions() -> list[Question]:
    return [
        Question(
            each["level"],
            each["lesson"],
            {language: Wording(language, **each[language]) for language in _LABELS},
        )
        for each in _read("questions.toml")["question"]
    ]


def as_markdown(level: str) -> str:
    """The questions of one level in both languages, with their answers folded."""
    if level not in LEVELS:
        raise VocabError(f"There is no level '{level}'; choose one of {', '.join(LEVELS)}.")
    return "\n\n".join(
        f"**{number}. {each.wordings['en'].ask}** "
        f"([lesson {each.lesson}]({LESSONS[each.lesson]}))<br>{each.wordings['zh'].ask}\n\n"
        + "".join(wording.folded_html() for wording in each.wordings.values())
        for number, each in enumerate(questions(), 1)
        if each.level == level
    )


def write_flashcards(path: Path) -> None:
    """Text for Anki's File > Import: a card per question and language, tagged with both."""
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write("#separator:tab\n#html:true\n#deck:Vocabulary expansion\n#tags column:3\n")
        csv.writer(file, delimiter="\t", lineterminator="\n").writerows(
            (
                _inline(wording.ask),
                wording.short_html() + wording.long_html(),
                f"{language} {each.level} lesson-{each.lesson}",
            )
            for each in questions()
            for language, wording in each.wordings.items()
        )


def write_cheat_sheet(path: Path, language: str = "en") -> None:
    """One printable page, in "en" or "zh"."""
    environment = jinja2.Environment(autoescape=True)
    environment.filters["inline"] = _inline
    template = environment.from_string((_HERE / "cheat-sheet.html").read_text(encoding="utf-8"))
    sheet = _read("cheat-sheet.toml")[language]
    page = template.render(sheet=sheet, language=language, questions=questions())
    path.write_text(page, encoding="utf-8")


def write_handouts(path_for: Callable[[str], Path]) -> str:
    """Write both cheat sheets and the flashcards, each to `path_for(its file name)`.

    Returns:
        An HTML list of links to them, relative to the working directory, which is a notebook's own.
    """
    english, chinese, cards = map(
        path_for, ("cheat-sheet.html", "cheat-sheet-zh.html", "flashcards.txt")
    )
    write_cheat_sheet(english, "en")
    write_cheat_sheet(chinese, "zh")
    write_flashcards(cards)
    titles = {
        english: "The cheat sheet in English",
        chinese: "中文速查表",
        cards: "The flashcards in both languages, for Anki",
    }
    links = (
        f'<li><a href="{_href(path)}"{" download" * (path == cards)}>{title}</a></li>'
        for path, title in titles.items()
    )
    return f"<ul>{''.join(links)}</ul>"


def _href(path: Path) -> str:
    try:
        return quote(Path(os.path.relpath(path)).as_posix())
    except ValueError:  # on Windows, a path on another drive has no relative form
        return path.resolve().as_uri()


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((_HERE / name).read_text(encoding="utf-8"))


def _inline(text: str) -> str:
    """Escape `text` as HTML, and set what is between backticks as code."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text, quote=False))


def _fold(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>{body}</details>"

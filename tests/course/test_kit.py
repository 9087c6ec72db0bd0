"""The clinic, the interview material and the workshop's commands."""

import csv
import re
from pathlib import Path
from urllib.parse import unquote

import nbformat
import pytest
from matplotlib import pyplot as plt

from helpers import VocabError
from helpers.course import estimates, interview, ready, show
from helpers.course.__main__ import main
from helpers.course.clinic.cases import CASES, CAUSES
from helpers.course.workshop import write_workshop

ROOT = Path(__file__).parents[2]
CHINESE = re.compile("[一-龥]")


def cells(number):
    (path,) = ROOT.glob(f"notebooks/{number}_*.ipynb")
    return nbformat.read(path, 4).cells


def code_with(text):
    """The source of the one code cell of lesson 09 that contains `text`."""
    (source,) = [c.source for c in cells("09") if c.cell_type == "code" and text in c.source]
    return source


@pytest.fixture(scope="module")
def lesson_09(tmp_path_factory):
    """The names that lesson 09 has defined after its checks, and then cases 1, 3, 7 and 10."""
    scope = {"seed": 0, "new_tokens": 50, "steps": 1}
    scope["output_dir"] = str(tmp_path_factory.mktemp("lesson-09"))
    functions = ("matrices", "count_parts", "check_tokenizer", "check_embeddings", "check_training")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plt, "show", plt.close)
        for text in (
            *("lesson = Lesson(", "clinic = Clinic("),
            *(f"def {name}(" for name in (*functions, "run_checks")),
            *(f"clinic.admit({number})" for number in (1, 3, 7, 10)),
        ):
            exec(code_with(text), scope)
    return scope


@pytest.fixture
def shown(monkeypatch):
    """The HTML of everything that is displayed."""
    displayed = []
    monkeypatch.setattr(show, "display", lambda data, raw: displayed.append(data["text/html"]))
    return displayed


@pytest.fixture
def tables(monkeypatch):
    """The rows of every table that is displayed, by name."""
    rows = {}
    monkeypatch.setattr(show, "table", lambda table, digits=2: rows.update(table))
    return rows


def test_only_the_right_diagnosis_shows_the_fix(lesson_09, shown, capsys):
    case = lesson_09["case_7"]
    for answer in ("", "nonsense", *(CAUSES.keys() - {"stale_eos"})):
        case.diagnose(answer)
    first, *rest = capsys.readouterr().out.splitlines()
    assert first == "not attempted" and all(line.startswith("not yet") for line in rest)
    assert not shown
    case.diagnose(" Stale_EOS ")
    assert capsys.readouterr().out == "correct\n"
    assert "special-ids" in shown[0] and "&lt;|end_of_text|&gt;" in shown[0]
    with pytest.raises(VocabError, match="from 1 to 10"):
        lesson_09["clinic"].admit(0)


def test_case_1s_cell_still_examines_and_grades_case_1_after_case_10(lesson_09, tables, capsys):
    exec(code_with("case_1.diagnose").replace('diagnose("")', 'diagnose("not_grown")'), lesson_09)
    assert tables["Check 2, embed_tokens"]["tokens without a row"] == 50
    assert "correct" in capsys.readouterr().out.splitlines()


def test_each_cases_cells_name_that_case_alone():
    sections = re.split(r"(?m)^### ", "\n".join(cell.source for cell in cells("09")))
    named = [set(re.findall(r"case[_(](\d+)", s)) for s in sections if s.startswith("Case ")]
    assert named == [{str(number)} for number in range(1, len(CASES) + 1)]


def test_a_matrix_without_new_rows_is_never_described_as_nan(lesson_09, shown, monkeypatch):
    monkeypatch.setattr(plt, "show", lambda: None)
    case = lesson_09["case_1"]
    lesson_09["figures"].plot_norms(lesson_09["matrices"](case.model), 2048, "Case 1")
    titles = [axes.get_title() for axes in plt.gcf().axes]
    plt.close()
    assert titles == ["embed_tokens: no new rows", "lm_head: no new rows"]
    lesson_09["run_checks"](case)
    assert shown and "nan" not in "".join(shown)


def test_case_3s_evidence_points_at_the_tokenizer_alone(lesson_09, tables):
    lesson_09["run_checks"](lesson_09["case_3"])
    assert tables["new tokens that bypass BPE"] == {"found": 1}
    assert tables["round trip restores the text"] == {"found": False}
    assert not [name for name in tables if name.startswith("Check 3")]
    for name in ("embed_tokens", "lm_head"):
        missing, changed, old_norm, new_norm = tables[f"Check 2, {name}"].values()
        assert (missing, changed, old_norm) == (0, 0, 1) and 0.4 < new_norm < 1


def test_the_audits_summary_says_that_it_catches_what_it_finds(lesson_09, capsys):
    scope = lesson_09 | {"cases": [lesson_09["case_1"], lesson_09["case_10"]]}
    exec(code_with("caught = "), scope)
    assert capsys.readouterr().out.splitlines()[:2] == [
        "The audit catches the bugs in cases [1]",
        "The audit misses the bugs in cases [10]",
    ]


def test_a_learner_who_repairs_a_cases_files_gets_a_note(lesson_09, shown, capsys):
    clinic = lesson_09["clinic"]
    case = clinic.admit(2)
    clinic.ward.new.save_pretrained(case.folder)
    case.reveal()
    assert "Note: the text expects that the audit finds dead-tokens" in capsys.readouterr().out


def test_the_ward_has_the_base_model_both_tokenizers_and_a_correct_expansion(lesson_09):
    ward = lesson_09["clinic"].ward
    assert (len(ward.old), len(ward.new)) == (2048, 2098)
    assert (ward.base.config.vocab_size, ward.sound().config.vocab_size) == (2048, 2098)


def test_each_case_has_its_own_cause_and_three_causes_are_decoys():
    assert len(CAUSES.keys() - {case.cause for case in CASES}) == len(CAUSES) - len(CASES) == 3


def test_every_question_is_in_both_languages_with_its_answers_folded_apart():
    questions = interview.questions()
    assert len(questions) >= 30
    for question in questions:
        english, chinese = question.wordings["en"], question.wordings["zh"]
        assert all(map(CHINESE.search, (chinese.ask, chinese.gist, chinese.answer, chinese.wrong)))
        assert bool(english.long_answer) == bool(chinese.long_answer) == (question.level == "main")
        # People say about 130 words a minute.
        assert len(english.answer.split()) <= 80
        assert question.level != "main" or 200 <= len(english.long_answer.split()) <= 280
    for level in interview.LEVELS:
        folds = re.findall("<details>.*?</details>", interview.as_markdown(level))
        per_question = 4 if level == "main" else 2
        assert len(folds) == per_question * sum(each.level == level for each in questions)
        assert all(('lang="en"' in fold) != ('lang="zh-Hans"' in fold) for fold in folds)
    with pytest.raises(VocabError, match="no level 'hard'"):
        interview.as_markdown("hard")


def test_lesson_10_shows_the_current_questions():
    outputs = [output.get("data", {}) for cell in cells("10") for output in cell.get("outputs", [])]
    markdown = [data["text/markdown"] for data in outputs if "text/markdown" in data]
    assert markdown == list(map(interview.as_markdown, interview.LEVELS))
    assert all((ROOT / "notebooks" / name).exists() for name in interview.LESSONS.values())


def test_the_links_lead_to_cards_and_sheets_with_every_question(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "my #1").mkdir()
    links = re.findall('href="([^"#]*)"', interview.write_handouts(folder.joinpath))
    english, chinese, cards = (Path(unquote(link)).read_text(encoding="utf-8") for link in links)
    count = len(interview.questions())
    assert english.count("<b>") == chinese.count("<b>") == count
    assert not CHINESE.search(english) and "灾难性遗忘" in chinese and "`" not in english + chinese
    rows = list(csv.reader((line for line in cards.splitlines() if line[0] != "#"), delimiter="\t"))
    assert len(rows) == len({front for front, _, _ in rows}) == 2 * count
    assert all(bool(CHINESE.search(front)) == tags.startswith("zh ") for front, _, tags in rows)
    assert "<tool>" not in cards and "&lt;tool&gt;" in cards


def test_the_estimates_match_working_by_hand_and_stay_folded(shown):
    estimates.show_memory(20_000)
    estimates.show_break_even(20_000, 1.4, 10e9)
    estimates.show_break_even(20_000, 1.0, 10e9)
    assert all(html.startswith("<details") for html in shown)
    # 2 × 20,000 × 4,096 × 16 bytes; (8.03 + 0.16) billion × 16 bytes; 4.55e20 / 4.17e9 FLOPs
    assert all("2.6 GB" in html and "131.1 GB" in html for html in shown[:2])
    assert "109 billion" in shown[2] and re.search("1,09. 亿", shown[3])
    assert "never pays off" in shown[4]
    sources = [cell.source for cell in cells("10") if "estimates.show" in cell.source]
    assert len(sources) == 2 and not any("\n" in source for source in sources)


def test_workshop_copies_have_exercises_but_no_answers(out, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    assert main(["workshop", str(out)]) == 0
    copies = sorted(out.glob("notebooks/*"))
    assert [path.name for path in copies] == sorted(p.name for p in ROOT.glob("notebooks/*.ipynb"))
    for path in copies:
        copy, source = (nbformat.read(p, 4) for p in (path, ROOT / "notebooks" / path.name))
        nbformat.validate(copy)
        ours, theirs = ("\n".join(cell.source for cell in nb.cells) for nb in (copy, source))
        assert not any(cell.get("outputs") for cell in copy.cells)
        assert not re.search(r"<details|</details|\n<br>|```python|\.reveal\(|show\.folded", ours)
        assert "estimates.show" not in ours
        for mark in ("# your code", "minutes, importance", "\n## "):
            assert ours.count(mark) == theirs.count(mark)
    assert main(["workshop", str(out)]) == 2 and "not empty" in capsys.readouterr().err


def test_an_instructors_answers_are_not_handed_out(tmp_path):
    (tmp_path / "docs").mkdir(), (tmp_path / "notebooks").mkdir()
    blank = {}
    for path in ROOT.glob("notebooks/*.ipynb"):
        notebook = nbformat.read(path, 4)
        blank[path.name] = {c.id: c.source for c in notebook.cells if c.cell_type == "code"}
        for cell in notebook.cells:
            answered = cell.source.replace("return None  # your code", "return 42")
            cell.source = answered.replace('diagnose("")', "diagnose('stale-ids')")
        nbformat.write(notebook, tmp_path / "notebooks" / path.name)
    write_workshop(tmp_path, tmp_path / "my class")
    for name, sources in blank.items():
        cells = nbformat.read(tmp_path / "my class/notebooks" / name, 4).cells
        code = {cell.id: cell.source for cell in cells if cell.cell_type == "code"}
        assert code == {id_: sources[id_] for id_ in code}


def test_the_readiness_check_passes_here_and_names_a_failure(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["ready"]) == 0 and not list(tmp_path.iterdir())
    monkeypatch.setattr(ready, "CHECKS", {"packages": lambda: __import__("not_installed")})
    assert main(["ready"]) == 1
    assert "FAILED  packages: No module named 'not_installed'" in capsys.readouterr().out

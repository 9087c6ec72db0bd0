"""papermill reruns, the lessons' form, and their exercises. nbval runs them at their defaults."""

import ast
import json
import math
import re
import subprocess
import symtable
import sys
from collections import Counter
from contextlib import suppress
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import nbformat
import papermill
import pytest
import torch

from helpers import VocabError
from helpers.course import show, widgets
from helpers.course.exercises import check, exercises, mark
from helpers.course.lesson import Lesson, check_parameters

LESSONS = {
    path.name[:2]: path for path in sorted(Path(__file__).parents[2].glob("notebooks/*.ipynb"))
}
# A first and a last cell: running a cell again must not replace a file that is still in use.
WINDOWS = [
    f"import sys\nsys.path.append({str(Path(__file__).parents[1])!r})\nimport windows_rules\n"
    "_rules = windows_rules.windows_rules('.')\n_refusals = _rules.__enter__()",
    "assert not _refusals, _refusals",
] * (sys.platform == "linux")


def settings(number):
    """A lesson's `RERUN` parameters, whether they `took_effect`, and `WRONG` answers."""
    return import_module(f"course.lessons.lesson_{number}")


def cells(number):
    return nbformat.read(LESSONS[number], 4).cells


@pytest.mark.parametrize("number", LESSONS)
def test_a_rerun_with_other_parameters_and_every_cell_run_twice(
    number, kernel, corpus_file, tmp_path
):
    (work := tmp_path / "work").mkdir()
    notebook = nbformat.read(LESSONS[number], 4)
    first, *rest = [cell for cell in notebook.cells if cell.cell_type == "code"]
    again = [nbformat.v4.new_code_cell(cell.source) for cell in rest for _ in range(2)]
    notebook.cells = [first, *map(nbformat.v4.new_code_cell, WINDOWS[:1]), *again]
    notebook.cells += map(nbformat.v4.new_code_cell, WINDOWS[1:])
    parameters = settings(number).RERUN | {"seed": 5, "output_dir": "mine"}
    if "corpus" in papermill.inspect_notebook(LESSONS[number]):
        parameters["corpus"] = str(corpus_file)
    kernel.rerun(notebook, tmp_path / "run.ipynb", parameters, cwd=work)
    results = json.loads((work / "mine" / "results.json").read_bytes())
    assert results["seed"] == 5 and settings(number).took_effect(results)
    assert [path.name for path in work.iterdir()] == ["mine"]


def test_a_misspelt_parameter_stops_the_lesson(kernel, tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="did you mean 'width'"):
        kernel.rerun(nbformat.read(LESSONS["04"], 4), None, {"widht": 8}, cwd=tmp_path)


def test_parameter_types():
    defaults = "untie: bool = False\nshare: float = 0.2"
    check_parameters(["", defaults, "# Parameters\nuntie = True\nshare = 0\n"])
    with pytest.raises(VocabError, match="'untie' must be bool"):
        check_parameters(["", defaults, '# Parameters\nuntie = "false"\n'])
    with pytest.raises(VocabError, match=r"share = .* is not a usable parameter"):
        check_parameters(["", defaults, "# Parameters\nshare = float('nan')\n"])


@pytest.mark.parametrize("number", LESSONS)
def test_form(number):
    code = [cell for cell in cells(number) if cell.cell_type == "code"]
    listed = papermill.inspect_notebook(LESSONS[number])
    assert list(listed) == [line.split(":")[0] for line in code[0].source.splitlines()]
    assert all(each["help"] for each in listed.values())
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert any("nbval-check-output" in cell.metadata.get("tags", []) for cell in code)
    outputs = [output for cell in code for output in cell.outputs]
    assert not [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"]
    figures = [c for c in code if any("image/png" in o.get("data", {}) for o in c.outputs)]
    assert figures and all(cell.metadata.mystnb.image.alt for cell in figures)


def globals_read(table):
    names = {
        each.get_name() for each in table.get_symbols() if each.is_global() and each.is_referenced()
    }
    return names.union(*map(globals_read, table.get_children()))


@pytest.mark.parametrize("number", LESSONS)
def test_no_cell_relies_on_a_name_that_another_overwrites(number):
    """Otherwise a cell that is run again, after a later one, would see the wrong value."""
    tables = [
        symtable.symtable(c.source, "cell", "exec") for c in cells(number) if c.cell_type == "code"
    ]
    written = [
        {each.get_name() for each in table.get_symbols() if each.is_assigned()} for table in tables
    ]
    writers = Counter(name for names in written for name in names)
    borrowed = {
        name
        for table, own in zip(tables, written, strict=True)
        for name in globals_read(table) - own
    }
    assert sorted(name for name in borrowed if writers[name] > 1) == []


def defined(number, name, source):
    """Run an exercise's source beside the functions that its lesson defines."""
    scope = {"torch": torch, "math": math}
    for cell in cells(number):
        for node in ast.parse(cell.source).body if cell.cell_type == "code" else ():
            if isinstance(node, ast.Import | ast.ImportFrom | ast.FunctionDef):
                with suppress(NameError):  # a default argument that only a real run defines
                    exec(ast.unparse(node), scope)
    scope["check"] = lambda answer: None
    exec(source, scope)
    return scope[name]


EXERCISES = {
    re.search(r"def (\w+)", stub.source)[1]: (
        number,
        stub.source,
        re.search(r"(?s)```python\n(.*?)```", answer.source)[1],
    )
    for number in LESSONS
    for stub, answer in pairwise(cells(number))
    if "exercise" in stub.metadata.get("tags", [])
}


@pytest.mark.parametrize("name", sorted(exercises() | EXERCISES))
def test_exercises(name):
    number, stub, solution = EXERCISES[name]
    assert mark(name, defined(number, name, stub)) == "not attempted"
    assert mark(name, defined(number, name, solution)) == "correct"
    verdicts = [mark(name, wrong).replace("\n", "") for wrong in settings(number).WRONG[name]]
    assert verdicts and all(re.match("not yet: .* gave", each) for each in verdicts), verdicts


def test_each_slip_gets_a_fitting_hint(capsys):
    assert "Return it instead" in mark("added_parameters", lambda *arguments: print(80))
    misspelt = mark("added_parameters", lambda *_: hiden)  # noqa: F821
    assert "'hiden' is not defined. Check its spelling" in misspelt
    check("added_parameters")
    check(lambda *_: 80)
    assert capsys.readouterr().out.count("do not rename it") == 2


def test_a_lesson_replaces_its_own_output_and_nothing_else(tmp_path):
    for _ in range(2):
        Lesson(str(tmp_path), 0).fresh("model").mkdir()
    (tmp_path / "mine").mkdir()
    with pytest.raises(VocabError, match="not made by a lesson"):
        Lesson(str(tmp_path), 0).fresh("mine")


def test_output_that_is_in_use_is_explained(tmp_path, monkeypatch):
    def refuse(_):
        raise PermissionError(13, "in use")

    Lesson(str(tmp_path), 0).fresh("model").mkdir()
    monkeypatch.setattr("shutil.rmtree", refuse)
    with pytest.raises(VocabError, match=r"\(in use\).*restart the kernel"):
        Lesson(str(tmp_path), 0).fresh("model")


def test_a_false_finding_fails_only_the_projects_own_runs(tmp_path, capsys, monkeypatch):
    Lesson(str(tmp_path), 0).expect(False, "a claim")
    monkeypatch.setenv("CHECK_LESSON_FINDINGS", "1")
    Lesson(str(tmp_path), 0, strict=False).expect(False, "a claim")
    assert capsys.readouterr().out.count("Note: the text expects that a claim") == 2
    with pytest.raises(AssertionError, match="a claim"):
        Lesson(str(tmp_path), 0).expect(False, "a claim")


@pytest.mark.parametrize("target", ["test", "lessons"])
def test_make_runs_the_lessons_under_that_switch(target):
    root = Path(__file__).parents[2]
    lines = subprocess.check_output(["make", "--dry-run", target], cwd=root, text=True)
    (line,) = [each for each in lines.splitlines() if "--nbval" in each or "nbconvert" in each]
    assert line.startswith("CHECK_LESSON_FINDINGS=1 ")


def test_a_widget_shows_its_result_when_it_changes(monkeypatch):
    made, shown = [], []
    monkeypatch.setattr(widgets, "display", lambda data, raw: None)
    real = widgets.ipywidgets.VBox
    monkeypatch.setattr(
        widgets.ipywidgets, "VBox", lambda parts: made.append(parts[0]) or real(parts)
    )
    widgets.text_box(shown.append), widgets.slider(shown.append, [1, 2], "K")
    made[0].value, made[1].value = "typed", 2
    assert shown == ["typed", 2]


def test_text_in_chips_and_tables_stays_text(growth, monkeypatch):
    shown = []
    monkeypatch.setattr(show, "display", lambda data, raw: shown.append(data["text/html"]))
    show.chips(growth.tokenizer, "<img>", "<img>")
    show.table({"<img>": {"<img>": "<img>"}})
    assert all("&lt;" in html and "<img" not in html for html in shown) and len(shown) == 2
    assert show.label(" 天".encode()[:-1]) == "·‹E5 A4›"

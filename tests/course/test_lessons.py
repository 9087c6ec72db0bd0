"""papermill reruns, the lessons' form, and their exercises. nbval runs them at their defaults."""

import json
import math
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

import nbformat
import papermill
import pytest
import torch

from helpers import VocabError
from helpers.course import show
from helpers.course.exercises import CASES, mark
from helpers.course.lesson import Lesson, check_parameters

LESSONS = {
    path.name[:2]: path for path in sorted(Path(__file__).parents[2].glob("notebooks/*.ipynb"))
}
# Smaller settings, and a fact about the results that holds only if they took effect.
RERUNS = {
    "00": ({"new_tokens": 200, "corpus_bytes": 60000}, lambda r: r["added"] == 200),
    "01": ({"new_tokens": 100}, lambda r: r["rows"] == 2148),
    "02": (
        {"new_tokens": 300, "seeds": 1, "steps": 2},
        lambda r: (r["new_rows"], r["curve_shape"]) == (300, [1, 2]),
    ),
    "03": (
        {"new_tokens": 150, "prompt": "你好"},
        lambda r: (r["rows"], r["prompt"]) == (2198, "你好"),
    ),
    "04": (
        {"width": 16, "text": "a <b> c"},
        lambda r: (r["shape"], r["text"]) == ([32768, 16], "a <b> c"),
    ),
    "05": (
        {"new_tokens": 100, "steps": 4, "eval_bytes": 1500},
        lambda r: (r["new_rows"], r["steps"]) == (100, 4),
    ),
    "06": (
        {"new_tokens": 1000, "corpus_bytes": 60000, "steps": 4},
        lambda r: r["methods"]["Llama 3, continued BPE"]["added"] == 1000,
    ),
    "07": (
        {"new_tokens": 64, "steps": 4, "corpus_bytes": 60000},
        lambda r: r["sizes"][2] == 64 and r["budgets"]["equal compute"] == 4,
    ),
    "08": (
        {"new_tokens": 120, "steps": 3, "eval_bytes": 1000},
        lambda r: r["new_rows"] == 120 and "mine" in r["board"],
    ),
    "09": ({"new_tokens": 150, "steps": 3}, lambda r: (r["new_rows"], r["cases"]) == (150, 10)),
    "10": ({"new_tokens": 1000}, lambda r: r["new_tokens"] == 1000 and r["questions"] >= 30),
    "11": (
        {
            "new_tokens": 90,
            "steps": 4,
            "stages": "new_rows lora",
            "replay": "en",
            "eval_bytes": 1500,
        },
        lambda r: (r["new_tokens"], r["stages"]) == (90, {"new_rows": 1, "lora": 3}),
    ),
}
PLAUSIBLE_BUT_WRONG = {
    "effective_context": lambda window, tokens, characters: window * tokens // characters,
    "apply_merges": lambda pieces, merges: [
        "".join(pieces[n : n + 2]) for n in range(0, len(pieces), 2)
    ],
    "added_parameters": lambda k, width, tied: 2 * k * width,
    "probability_left": lambda old, new: (
        old.exp().sum() / (old.exp().sum() + new.exp().sum())
    ).item(),
    "largest_safe_k": lambda old, cost: int(old * cost),
    "match_norm": lambda new, old: new / new.norm(dim=1, keepdim=True) * old.mean(0).norm(),
    "new_row": lambda matrix, pieces: matrix[pieces or [0]].mean(0),
    "first_free_id": lambda vocab, special: len(vocab) + len(special),
    "to_v3": lambda ids: [id_ + 768 for id_ in ids],
    "insert_rows": lambda matrix, rows, at: torch.cat([matrix, rows]),
    "replay_tokens": lambda tokens, share: tokens * share,
    "stage_one_bytes": lambda k, width, tied: k * width * (2 - tied) * 12,
    "is_dead": lambda token, merges: token not in map("".join, merges),
    "would_change": lambda pair, words: "".join(pair) in "".join(map("".join, words)),
    "to_bits_per_byte": lambda loss, tokens, size: loss * tokens / size,
    "kv_cache_bytes": lambda tokens, layers, heads, width: tokens * layers * heads * width * 2,
    "leaning_mean": lambda rows, ratio: (rows * ratio ** torch.arange(len(rows))[:, None]).mean(0),
    "logit_shift": lambda found, wanted: math.log(wanted / found),
    "grow_matrix": lambda matrix, moves, pieces: torch.cat(
        [matrix, *(matrix[each].mean(0, keepdim=True) for each in pieces.values())]
    ),
    "next_merges": lambda words, count: [
        pair for pair, _ in Counter(p for word in words for p in pairwise(word)).most_common(count)
    ],
    "step_new_rows": lambda matrix, gradient, ids, rate, decay: (
        matrix * (1 - rate * decay)
        - rate * torch.zeros(3, 2).index_put((torch.tensor(ids),), gradient[ids])
    ),
}


def cells(number):
    return nbformat.read(LESSONS[number], 4).cells


@pytest.mark.parametrize("number", LESSONS)
def test_a_rerun_with_other_parameters(number, tmp_path):
    parameters, took_effect = RERUNS[number]
    (work := tmp_path / "work").mkdir()
    parameters = parameters | {"seed": 5, "output_dir": "mine"}
    papermill.execute_notebook(
        LESSONS[number], tmp_path / "run.ipynb", parameters, cwd=work, progress_bar=False
    )
    results = json.loads((work / "mine" / "results.json").read_bytes())
    assert results["seed"] == 5 and took_effect(results)
    assert [path.name for path in work.iterdir()] == ["mine"]


def test_a_misspelt_parameter_stops_the_lesson(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="did you mean 'width'"):
        papermill.execute_notebook(
            LESSONS["04"], tmp_path / "run.ipynb", {"widht": 8}, cwd=tmp_path
        )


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
    assert any("image/png" in output.get("data", {}) for output in outputs)


def defined(name, source):
    """Run an exercise's source beside what its lesson has defined by then."""
    scope = {"torch": torch, "math": math, "check": lambda function: None}
    exec(next(c.source for c in cells("00") if c.source.startswith("def merge(")), scope)
    exec(source, scope)
    return scope[name]


EXERCISES = {
    re.search(r"def (\w+)", stub.source)[1]: (
        stub.source,
        re.search(r"(?s)```python\n(.*?)```", answer.source)[1],
    )
    for number in LESSONS
    for stub, answer in pairwise(cells(number))
    if "exercise" in stub.metadata.get("tags", [])
}


@pytest.mark.parametrize("name", sorted(CASES | EXERCISES))
def test_exercises(name):
    stub, solution = EXERCISES[name]
    assert mark(defined(name, stub)) == "not attempted"
    assert mark(defined(name, solution)) == "correct"
    PLAUSIBLE_BUT_WRONG[name].__name__ = name
    assert re.match("not yet: .* gave", mark(PLAUSIBLE_BUT_WRONG[name]).replace("\n", ""))


def test_a_lesson_replaces_its_own_output_and_nothing_else(tmp_path):
    for _ in range(2):
        Lesson(str(tmp_path), 0).fresh("model").mkdir()
    (tmp_path / "mine").mkdir()
    with pytest.raises(VocabError, match="not made by a lesson"):
        Lesson(str(tmp_path), 0).fresh("mine")


def test_findings_are_asserted_only_at_the_defaults(tmp_path, capsys):
    Lesson(str(tmp_path), 0, strict=False).expect(False, "a claim")
    assert capsys.readouterr().out.startswith("NOT seen")
    with pytest.raises(AssertionError, match="a claim"):
        Lesson(str(tmp_path), 0).expect(False, "a claim")


def test_text_in_chips_and_tables_stays_text(growth, monkeypatch):
    shown = []
    monkeypatch.setattr(show, "display", lambda data, raw: shown.append(data["text/html"]))
    show.chips(growth.tokenizer, "<img>", "<img>")
    show.table({"<img>": {"<img>": "<img>"}})
    assert all("&lt;" in html and "<img" not in html for html in shown) and len(shown) == 2
    assert show.label(" 天".encode()[:-1]) == "·‹E5 A4›"

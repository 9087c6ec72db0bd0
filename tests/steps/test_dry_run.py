import json
import os

import pytest

import helpers
from helpers import Hardware, Plan, VocabError
from helpers.cli import main


def test_a_dry_run_describes_the_run_that_follows_and_writes_nothing(corpus_file, tmp_path, out):
    plan = Plan(["new_rows", "lora"], steps=16, batch_size=4, length=32)
    options = {"new_tokens": 100, "plan": plan, "eval_bytes": 500, "untie": True}
    estimate = helpers.estimate_run("tiny", corpus_file, **options)
    assert os.listdir(tmp_path) == []
    training = helpers.run("tiny", corpus_file, out, **options)["training"]
    parts = {part["name"]: part for part in estimate["parts"]}
    assert list(parts) == [
        *("learning tokens", "calibration", "loading, tokenizing and saving", "sampling replay"),
        *("stage new_rows", "stage lora", "evaluation"),
    ]
    for stage in training["stages"]:
        part = parts[f"stage {stage['trains']}"]
        assert (part["steps"], part["trainable"]) == (stage["steps"], stage["trainable"])
    expansion = json.loads((out / "model/expansion.json").read_bytes())
    assert parts["calibration"]["steps"] == expansion["steps"] == 32
    for key in ("corpus_tokens", "trained_tokens", "device", "precision"):
        assert estimate[key] == training[key]
    assert estimate["passes"] == pytest.approx(0.8 * 16 * 4 * 32 / training["corpus_tokens"])


@pytest.mark.parametrize(
    ("budget", "stages"),
    [({"steps": 1}, ["everything"]), ({"seconds": 1e-9}, ["new_rows", "everything"])],
)
def test_the_warm_up_is_planned_if_calibration_gets_no_step(
    budget, stages, corpus_file, monkeypatch
):
    monkeypatch.setattr("helpers.training.plan.compute_tier", lambda *_: "cpu")
    plan = Plan(steps=4, batch_size=1, length=8, replay_share=0)
    options = {"new_tokens": 50, "budget": helpers.Budget(**budget), "eval_bytes": 500}
    parts = helpers.estimate_run("tiny", corpus_file, plan=plan, **options)["parts"]
    assert [part["name"] for part in parts if part["name"].startswith("stage")] == [
        f"stage {name}" for name in stages
    ]


@pytest.mark.parametrize("command", ["run --init zeros", "train"])
def test_the_commands_print_it(command, corpus_file, out, capsys):
    words = f"{command} --model tiny --minutes 1 --batch-size 2 --replay en-docs --dry-run"
    assert main([*words.split(), "--corpus", str(corpus_file), "--out", str(out)]) == 0
    said = capsys.readouterr().out
    assert "passes over the corpus" in said and "stage everything" in said and not out.exists()


def test_a_plan_that_cannot_fit_is_refused_before_any_work(corpus_file, out, monkeypatch):
    monkeypatch.delattr("helpers.steps.run_inputs.write_tokenizer")
    monkeypatch.delattr("helpers.steps.train.load_on")
    for step in (helpers.run, helpers.train_checkpoint):
        with pytest.raises(VocabError, match=r"needs at least 1.\d GB on the cpu"):
            step("tiny", corpus_file, out, hardware=Hardware("cpu", max_memory="300MB"))
    assert not out.exists()


def test_a_timed_run_stops_when_a_small_corpus_is_used_up(chinese, tmp_path, out):
    (path := tmp_path / "a.txt").write_text("\n".join(chinese)[:2500], encoding="utf-8")
    said, plan = [], Plan(minutes=60, batch_size=4)
    options = {"budget": helpers.Budget(2), "plan": plan, "eval_bytes": 500, "say": said.append}
    training = helpers.run("tiny", path, out, **options)["training"]
    passes = 0.8 * training["trained_tokens"] / training["corpus_tokens"]
    assert passes == pytest.approx(4, abs=0.2) and any("ended early" in line for line in said)

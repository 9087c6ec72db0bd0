import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from support import EMBED, contents, edit_json, load, on_loopback, tensors

import helpers
from helpers import Plan, VocabError
from helpers.training.objective import Objective

STAGES = ["new_rows:steps=4", "lora:steps=12", "everything:steps=4"]


@pytest.fixture(scope="module")
def train(expanded, corpus_file):
    def run(out, stages=STAGES, model=expanded, **options):
        plan = Plan(stages, batch_size=4, length=32)
        return helpers.train_checkpoint(model, corpus_file, out, plan=plan, **options)

    return run


@pytest.fixture(scope="module")
def trained(train, tmp_path_factory):
    train(folder := tmp_path_factory.mktemp("trained"))
    return folder


@pytest.fixture
def arguments(expanded, corpus_file, out):
    paths = ["--model", expanded, "--corpus", corpus_file, "--out", out]
    return ["train", *map(str, paths), "--stages", *STAGES, "--batch-size", "4", "--length", "32"]


def test_the_output_is_a_plain_model_in_the_sources_dtype(trained):
    assert load(trained).config.vocab_size == 2348
    assert {tensor.dtype for tensor in tensors(trained).values()} == {torch.bfloat16}
    assert json.loads((trained / "training.json").read_bytes())["replay"].startswith("sampled")
    assert not [each for each in helpers.audit(trained, "tiny") if each.level == "fault"]


def test_stage_one_on_disk_keeps_all_else_and_odd_settings(train, expanded, tmp_path, out):
    source = shutil.copytree(expanded, tmp_path / "source")
    with edit_json(source / "generation_config.json") as config:
        config["temperature"] = 0.6  # without do_sample, transformers refuses to save this
    train(out, ["new_rows:steps=3"], source, replay="en")
    before, after = tensors(source), tensors(out)
    assert all(torch.equal(after[name][:2048], before[name][:2048]) for name in before)
    assert not torch.equal(after[EMBED], before[EMBED])
    assert contents(out)["generation_config.json"] == contents(source)["generation_config.json"]


def test_a_killed_run_resumes_to_the_same_bytes(train, trained, arguments, out):
    script = """
import os, sys
from helpers.cli import main
from helpers.training.objective import Objective
forward, calls = Objective.forward, iter(range(15))
def dying(self, input_ids, labels):
    return os._exit(9) if next(calls, None) is None else forward(self, input_ids, labels)
Objective.forward = dying
main(sys.argv[1:])
"""
    assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode == 9
    assert os.listdir(out) == [".unfinished"]
    with pytest.raises(VocabError, match="another model, text or settings"):
        train(out, seed=1)
    steps, forward = [], Objective.forward
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            Objective,
            "forward",
            lambda self, input_ids, labels: steps.append(1) or forward(self, input_ids, labels),
        )
        train(out)
    assert len(steps) == 6
    assert contents(out) == contents(trained)


def test_a_non_finite_loss_stops_and_keeps_the_last_good_checkpoint(train, out, monkeypatch):
    forward, factors = Objective.forward, iter([1] * 11 + [torch.nan])

    def failing(self, input_ids, labels):
        return {"loss": forward(self, input_ids, labels)["loss"] * next(factors)}

    monkeypatch.setattr(Objective, "forward", failing)
    with pytest.raises(VocabError, match=r"stopped at step 12.*not finite"):
        train(out, ["new_rows:steps=13"])
    last = max(out.rglob("checkpoint-*"))
    assert last.name == "checkpoint-10"
    assert all(tensor.isfinite().all() for tensor in tensors(last).values())
    assert not (out / "config.json").exists()


def test_two_processes_match_one(trained, arguments, out, tmp_path):
    launch = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "-m", "helpers.cli"]
    command = [sys.executable, *launch, *arguments]
    subprocess.run(command, check=True, timeout=300, env=on_loopback(tmp_path))
    one, two = (json.loads((f / "training.json").read_bytes())["stages"] for f in (trained, out))
    for ours, theirs in zip(one, two, strict=True):
        assert theirs["loss"] == pytest.approx(ours["loss"], rel=1e-4)
    torch.testing.assert_close(tensors(out), tensors(trained), rtol=0.01, atol=2e-4)

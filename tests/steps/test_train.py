import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from manual import commands
from safetensors import SafetensorError
from support import EMBED, contents, edit_json, load, on_loopback, tensors
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import helpers
from helpers import Hardware, Plan, VocabError
from helpers.training.loss import ModelWithLoss
from helpers.training.memory import Footprint

STAGES = ["new_rows:steps=4", "lora:steps=12", "everything:steps=12"]
FLAGS = ["--device", "cpu", "--stages", *STAGES, "--batch-size", "4", "--length", "32"]


@pytest.fixture(scope="module")
def train(expanded, corpus_file):
    def run(out, stages=STAGES, model=expanded, **options):
        plan = Plan(stages, batch_size=4, length=32)
        options = {"plan": plan, "hardware": Hardware("cpu")} | options
        return helpers.train_checkpoint(model, corpus_file, out, **options)

    return run


@pytest.fixture(scope="module")
def trained(train, tmp_path_factory):
    train(folder := tmp_path_factory.mktemp("trained"))
    return folder


@pytest.fixture
def arguments(expanded, corpus_file, out):
    paths = ["--model", expanded, "--corpus", corpus_file, "--out", out]
    return ["train", *map(str, paths), *FLAGS]


def test_the_output_is_a_plain_model_in_the_sources_dtype(trained):
    assert load(trained).config.vocab_size == 2348
    assert {tensor.dtype for tensor in tensors(trained).values()} == {torch.bfloat16}
    assert json.loads((trained / "training.json").read_bytes())["replay"].startswith("sampled")
    assert not [each for each in helpers.audit(trained, "tiny") if each.level == "fault"]


def test_embedding_warm_up_on_disk_keeps_all_else_and_odd_settings(train, expanded, tmp_path, out):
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
from helpers.training.loss import ModelWithLoss
forward, calls = ModelWithLoss.forward, iter(range(15))
def dying(self, input_ids, labels):
    if self.training and next(calls, None) is None:
        os._exit(9)
    return forward(self, input_ids, labels)
ModelWithLoss.forward = dying
main(sys.argv[1:])
"""
    assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode == 9
    assert os.listdir(out) == [".unfinished"]
    with pytest.raises(VocabError, match="another model, text or settings"):
        train(out, seed=1)
    saved = contents(out)
    for other in (
        lambda: helpers.write_tokenizer("tiny", "zh", out),
        lambda: helpers.expand_checkpoint("tiny", trained, out),
    ):
        with pytest.raises(VocabError, match="checkpoints of a stopped training run"):
            other()
    assert contents(out) == saved
    steps, forward = [], ModelWithLoss.forward
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            ModelWithLoss,
            "forward",
            lambda self, input_ids, labels: (
                steps.append(self.training) or forward(self, input_ids, labels)
            ),
        )
        patch.delattr("helpers.steps.train.sampled_replay")  # it was saved too
        train(out)
    assert sum(steps) == 14
    assert contents(out) == contents(trained)


def test_a_non_finite_loss_stops_and_keeps_the_last_good_checkpoint(train, out, monkeypatch):
    forward, factors = ModelWithLoss.forward, iter([1] * 11 + [torch.nan])

    def failing(self, input_ids, labels):
        return {
            "loss": forward(self, input_ids, labels)["loss"]
            * (next(factors) if self.training else 1)
        }

    monkeypatch.setattr(ModelWithLoss, "forward", failing)
    with pytest.raises(VocabError, match=r"stopped at step 12.*not finite"):
        train(out, ["new_rows:steps=13"])
    last = max(out.rglob("checkpoint-*"))
    assert last.name == "checkpoint-10"
    assert all(tensor.isfinite().all() for tensor in tensors(last).values())
    assert not (out / "config.json").exists()


def test_finished_stages_are_kept_when_only_later_ones_change(train, trained, out, monkeypatch):
    forward, steps = ModelWithLoss.forward, []

    def short_of_memory(self, input_ids, labels):
        steps.append(self.training)
        if self.model.lm_head.weight.requires_grad and sum(steps) == 5:
            raise torch.OutOfMemoryError
        return forward(self, input_ids, labels)

    monkeypatch.setattr(ModelWithLoss, "forward", short_of_memory)
    with pytest.raises(VocabError, match=r"ran out of memory.*--max-memory"):
        train(out, [STAGES[0], "everything:steps=24"])
    saved = {name: data for name, data in contents(out).items() if "checkpoint" in name}
    with pytest.raises(VocabError, match="a finished 'new_rows' stage of 4 steps"):
        train(out, ["new_rows:steps=5", "lora:steps=23"])
    assert saved.items() <= contents(out).items()
    train(out)
    assert sum(steps) == 5 + 24 and contents(out) == contents(trained)


def test_a_resumed_run_keeps_its_plan_when_the_free_memory_has_changed(train, out, monkeypatch):
    """Full fine-tuning is made to need more memory than there is at first."""
    training, plan = Footprint.training, Plan(steps=16, batch_size=4, length=32)
    monkeypatch.setattr(
        Footprint, "training", lambda *a: training(*a) + 1e10 * (a[1].trains == "everything")
    )
    with monkeypatch.context() as patch, pytest.raises(AttributeError):
        patch.setattr(Hardware, "memory", lambda _: 10**10)
        patch.setattr("helpers.steps.train.write_trained", lambda *_: None.fail)
        train(out, plan=plan, replay="en")
    monkeypatch.setattr(Hardware, "memory", lambda _: 10**11)
    said = []
    record = train(out, plan=plan, replay="en", say=said.append)
    assert [stage["trains"] for stage in record["stages"]] == ["new_rows", "lora"]
    assert "To fit in memory, the stages are new_rows and lora." in said
    assert "The saved 'lora' stage is finished." in said


def test_tensorboard_gets_the_loss_and_both_validation_losses(train, out):
    plan = Plan(steps=16, batch_size=4, length=32, report_to=["tensorboard"])
    record = train(out, plan=plan, replay="en")
    for name, stage in zip(["1-new_rows", "2-everything"], record["stages"], strict=True):
        events = EventAccumulator(str(out / "runs" / name)).Reload()
        assert [e.value for e in events.Scalars("train/loss")] == pytest.approx(stage["loss"])
        for language in ("target", "original"):
            logged = {e.step: e.value for e in events.Scalars(f"eval/{language}_loss")}
            assert logged == pytest.approx({p["step"]: p[language] for p in stage["validation"]})


@pytest.mark.parametrize(
    ("is_chat", "replay", "distilled"), [(1, None, True), (1, "en-docs", False), (0, None, False)]
)
def test_only_a_chat_models_own_samples_are_distilled(
    is_chat, replay, distilled, train, expanded, tmp_path, out, monkeypatch
):
    model, seen, forward = shutil.copytree(expanded, tmp_path / "model"), [], ModelWithLoss.forward
    if is_chat:
        (model / "chat_template.jinja").write_text("{{ eos_token + messages[0].content }}")

    def spy(self, input_ids, labels, targets=None):
        seen.append(targets is not None and (targets != input_ids[..., None]).any())
        return forward(self, input_ids, labels, targets)

    monkeypatch.setattr(ModelWithLoss, "forward", spy)
    train(out, ["new_rows:steps=2", "everything:steps=2"], model, replay=replay)
    assert seen == [distilled] * 4


def launch(*words, home):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", *words]
    return subprocess.run(command, timeout=300, env=on_loopback(home)).returncode


def assert_alike(out, trained):
    one, two = (json.loads((f / "training.json").read_bytes())["stages"] for f in (trained, out))
    for ours, theirs in zip(one, two, strict=True):
        assert theirs["loss"] == pytest.approx(ours["loss"], rel=1e-4)
        assert theirs["validation"] == [pytest.approx(p, rel=1e-4) for p in ours["validation"]]
    torch.testing.assert_close(tensors(out), tensors(trained), rtol=0.01, atol=2e-4)


@pytest.mark.parametrize(
    ("name", "module"),
    [("torchrun", "torch.distributed.run"), ("accelerate", "accelerate.commands.accelerate_cli")],
)
def test_the_manuals_launchers_match_one_process(
    name, module, trained, expanded, corpus_file, tmp_path
):
    shutil.copytree(expanded, tmp_path / "expanded")
    shutil.copy(corpus_file, tmp_path / "zh.txt")
    lines = commands("training.md", "text")
    (words,) = [line[1:] for line in lines if line[0] == name and "helpers.cli" in line]
    command = [sys.executable, "-m", module, *words, *FLAGS]
    subprocess.run(command, check=True, timeout=300, cwd=tmp_path, env=on_loopback(tmp_path))
    assert_alike(tmp_path / "trained", trained)


def test_two_sharded_processes_resume_and_match_one(trained, arguments, out, tmp_path):
    (script := tmp_path / "stopping.py").write_text(
        """
import os, sys, torch
from pathlib import Path
from helpers.cli import main
from helpers.training.loop import StageLoop
def stop(self, args, state, control, model, optimizer, **_):
    if self.schedule.stage.trains == "everything" and state.global_step == 10:
        held = sum(p.to_local().numel() + p.grad.to_local().numel() for p in model.parameters())
        held += sum(each["exp_avg"].to_local().numel() for each in optimizer.state.values())
        Path(sys.argv[0] + ".share").write_text(str(held / 3 / model.model.num_parameters()))
        torch.distributed.barrier()
        os._exit(9)
StageLoop.on_pre_optimizer_step = stop
main(sys.argv[1:])
"""
    )
    assert launch(script, *arguments, "--shard", home=tmp_path) != 0
    assert (tmp_path / "stopping.py.share").read_text() == "0.5"
    shards = [tensors(folder) for folder in out.rglob("shard-*/checkpoint-10")]
    assert [len(shard[f"model.{EMBED}"]) for shard in shards] == [2348 // 2] * 2
    assert launch("-m", "helpers.cli", *arguments, "--shard", home=tmp_path) == 0
    assert_alike(out, trained)


@pytest.mark.parametrize(
    ("writer", "error"),
    [("safetensors.torch.save_file", SafetensorError), ("torch.save", RuntimeError)],
)
def test_a_checkpoint_that_cannot_be_written_gets_one_line(train, out, monkeypatch, writer, error):
    def full(*_, **__):
        raise error("No space left on device")

    monkeypatch.setattr(writer, full)
    with pytest.raises(VocabError, match=r"checkpoint could not be saved.*No space"):
        train(out, ["new_rows:steps=2"], replay="en")

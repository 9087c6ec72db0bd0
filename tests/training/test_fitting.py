import numpy as np
import pytest
import torch
from support import save, small_model
from transformers import LlamaConfig

import helpers
from helpers import Batches, Hardware, Plan, Stage, VocabError
from helpers.checkpoint.reader import Checkpoint
from helpers.training.fitting import fit_plan, sampling_batch
from helpers.training.memory import Footprint

SHAPES = {  # vocabulary, hidden size, MLP size, layers, heads, key-value heads, tied
    "1B": (128_256, 2048, 8192, 16, 32, 8, True),
    "1.7B": (49_152, 2048, 8192, 24, 32, 32, True),
    "7B": (32_000, 4096, 11_008, 32, 32, 32, False),
    "8B": (128_256, 4096, 14_336, 32, 32, 8, False),
}
NAMES = [
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
]


@pytest.fixture
def on_gpu(tmp_path, monkeypatch):
    """The footprint of a full-size config on a GPU, neither of which has to exist."""
    monkeypatch.setattr(Hardware, "torch_device", torch.device("cuda"))

    def footprint(size):
        *sizes, groups, tied = SHAPES[size]
        config = LlamaConfig(**dict(zip(NAMES, sizes, strict=True)), num_key_value_heads=groups)
        config.tie_word_embeddings = tied
        config.save_pretrained(save(small_model("llama"), tmp_path))
        return Footprint(Checkpoint.open(tmp_path), Hardware(precision="bf16"), 4000, 4000)

    return footprint


@pytest.mark.parametrize(
    ("size", "gigabytes", "processes", "last", "shard"),
    [
        ("1B", 16, 1, "lora", False),
        ("1.7B", 24, 1, "lora", False),
        ("1.7B", 40, 1, "everything", False),
        ("1.7B", 24, 2, "everything", True),
        ("8B", 24, 1, "lora", False),
        ("8B", 80, 1, "lora", False),
        ("8B", 40, 8, "everything", True),
        ("8B", 24, 2, "lora", False),
    ],
)
def test_the_default_plan_ends_in_the_best_stage_that_fits(
    on_gpu, monkeypatch, size, gigabytes, processes, last, shard
):
    monkeypatch.setenv("WORLD_SIZE", str(processes))
    footprint = on_gpu(size)
    plan = fit_plan(Plan(), footprint, gigabytes * 10**9)
    stages, batches = plan.outline(footprint.model, footprint.device, True)
    assert [(s.trains, s.steps) for s in stages] == [("new_rows", 250), (last, 750)]
    assert (batches.size, batches.length, batches.shard) == (16, 512, shard)


def test_a_plan_that_fits_is_left_alone_and_one_that_cannot_is_refused(on_gpu):
    small, large = on_gpu("1B"), on_gpu("8B")
    assert fit_plan(Plan(), small, 80 * 10**9) == Plan()
    with pytest.raises(VocabError, match=r"at least 1[89]\.\d GB on the cuda, which has 16.0 GB"):
        fit_plan(Plan(), large, 16 * 10**9)
    with pytest.raises(VocabError, match=r"at least 1[3-7]\d\.\d GB.*leaving out --stages"):
        fit_plan(Plan(["everything"]), large, 80 * 10**9)
    with pytest.raises(VocabError, match="torchrun"):
        fit_plan(Plan(shard=True), small, 80 * 10**9)


def test_replay_is_sampled_in_batches_whose_cache_fits(on_gpu):
    """A sequence's cache is 270 MB without grouped-query attention, and a quarter of that with."""
    assert sampling_batch(on_gpu("7B"), 512, 24 * 10**9) == 16
    assert sampling_batch(on_gpu("8B"), 512, 80 * 10**9) == 512


def test_the_cache_is_sized_by_the_largest_layer(tmp_path):
    def cache(name, **settings):
        model = small_model("llama", num_hidden_layers=2, head_dim=8)
        folder = save(model, tmp_path / name)
        footprint = Footprint(Checkpoint.open(folder), Hardware("cpu"), 0)
        footprint.config.update(settings)
        return footprint.sampling(64, 512)

    mixed = cache("mixed", per_layer_config={1: {"head_dim": 32}})
    assert mixed == cache("wide", head_dim=32) > cache("narrow")


@pytest.mark.parametrize("options", [{}, {"tie_word_embeddings": True}, {"kind": "phi"}])
def test_the_trainable_parameters_are_counted_exactly(options, tmp_path):
    model = small_model(**{"kind": "llama"} | options)
    footprint = Footprint(Checkpoint.open(save(model, tmp_path)), Hardware("cpu"), 40)
    stages = [
        Stage(each, 1, 1e-3, 1e-3) for each in ("new_rows", "embeddings", "lora", "everything")
    ]
    logs = helpers.train_stages(
        model, stages, np.arange(99), new_ids=range(40), batches=Batches(1, 8)
    )
    assert [log.trainable for log in logs] == list(map(footprint.trainable, stages))


def test_calibrated_embeddings_get_a_plan_of_their_own_on_a_cpu(tmp_path, growth, corpus_file):
    def plan(model, calibrated=False, **length):
        stages, _ = Plan(**length).resolve(model, True, calibrated=calibrated)
        return [(s.trains, s.row_lr, s.body_lr) for s in stages]

    large = small_model("llama", intermediate_size=420_000)
    _, (_, row_lr, body_lr) = plan(large)
    ((trains, *rates),) = plan(large, calibrated=True)
    assert trains == "everything" and rates == pytest.approx([row_lr / 6, body_lr * 2], rel=0.06)
    assert plan(large, calibrated=True, minutes=10) == [(trains, *rates)]
    for long in ({"steps": 200}, {"minutes": 30}):  # long enough to forget at the higher rate
        assert plan(large, calibrated=True, **long) == [(trains, rates[0], body_lr)]
    assert plan(small_model("llama"), calibrated=True) == plan(small_model("llama"))

    expanded = tmp_path / "expanded"
    budget, brief = helpers.Budget(steps=1), Plan(steps=4, batch_size=1, length=8, replay_share=0)
    helpers.expand_checkpoint(
        "tiny", growth.vocabulary, expanded, corpus=corpus_file, budget=budget
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("helpers.training.plan.compute_tier", lambda *_: "cpu")
        record = helpers.train_checkpoint(expanded, corpus_file, tmp_path / "out", plan=brief)
    assert [stage["trains"] for stage in record["stages"]] == ["everything"]

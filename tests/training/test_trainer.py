import copy
import gc
import weakref

import numpy as np
import pytest
import torch
from support import small_model
from torch.optim.optimizer import register_optimizer_step_post_hook
from transformers import Trainer, TrainingArguments

import helpers
from helpers import Batches, Plan, Stage, VocabError
from helpers.training.batches import Mixture
from helpers.training.loop import OneDeviceArguments
from helpers.training.loss import ModelWithLoss
from helpers.training.optimizer import damp_rare_rows
from helpers.training.replay import sampled_replay
from helpers.training.trainable_tokens import trainable_tokens

IDS = np.random.default_rng(0).integers(0, 2048, 4000).astype(np.int32)
NEW = [*range(5, 300), *range(1800, 2040)]  # not all at the end, as in Mistral's layout
SMALL = Batches(4, 16)
MODELS = {
    "untied": ("llama", {}, True),
    "tied": ("llama", {"tie_word_embeddings": True}, True),
    "head bias": ("phi", {}, True),
    "scaled inputs": ("gemma3_text", {"head_dim": 8}, True),
    "capped logits": ("gemma2", {"head_dim": 8}, False),
    "scaled logits": ("cohere", {}, False),
}


@pytest.mark.parametrize("name", MODELS)
def test_embedding_warm_up_has_the_plain_loss_and_gradients(name, monkeypatch):
    monkeypatch.setattr("helpers.training.loss._BLOCK_LOGITS", {"cpu": 1})  # many blocks
    kind, changes, lean = MODELS[name]
    plain, batch = small_model(kind, **changes), torch.tensor(IDS[:128]).long().view(4, 32)
    plain.get_output_embeddings().weight.data *= 20
    model = copy.deepcopy(plain).requires_grad_(False)
    expected = plain(batch, labels=batch).loss
    expected.backward()
    with trainable_tokens(model, NEW) as rows:
        objective = ModelWithLoss(model)
        loss = objective(batch, batch)["loss"]
        loss.backward()
    assert objective.skips_old_logits == lean
    torch.testing.assert_close(loss, expected)
    table, head = plain.get_input_embeddings(), plain.get_output_embeddings()
    for ours, theirs in (
        (rows.inputs, table.weight),
        (rows.head, head.weight),
        (rows.bias, head.bias),
    ):
        if theirs is not None:
            torch.testing.assert_close(ours.grad, theirs.grad[NEW], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_full_fine_tuning_has_the_plain_loss_and_gradients(name):
    kind, changes, lean = MODELS[name]
    plain, batch = small_model(kind, **changes), torch.tensor(IDS[:640]).long().view(20, 32)
    plain.get_output_embeddings().weight.data *= 20
    labels = batch.masked_fill(batch % 3 == 0, -100)  # what is left fills more than one chunk
    objective, built = ModelWithLoss(copy.deepcopy(plain)), []
    objective.model.get_output_embeddings().register_forward_hook(lambda *_: built.append(1))
    expected = plain(batch, labels=labels).loss * (labels[:, 1:] != -100).float().mean()
    loss = objective(batch, labels)["loss"]
    (expected + loss).backward()
    assert bool(built) != lean
    torch.testing.assert_close(loss, expected)
    for ours, theirs in zip(objective.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", ["untied", "tied", "head bias"])
def test_embedding_warm_up_changes_new_rows_and_nothing_else(name, dtype):
    model = small_model(MODELS[name][0], **MODELS[name][1]).to(dtype)
    before = copy.deepcopy(model.state_dict())
    stage = Stage("new_rows", 3, 1e-2, weight_decay=0.1)
    (log,) = helpers.train_stages(model, [stage], IDS, new_ids=NEW, batches=SMALL)
    assert log.trainable == len(NEW) * {"untied": 32, "tied": 16, "head bias": 33}[name]
    assert model.state_dict().keys() == before.keys()
    for key, after in model.state_dict().items():
        assert after.dtype == dtype
        changed = (after != before[key]).reshape(len(after), -1).any(1).nonzero()[:, 0].tolist()
        assert set(changed) <= set(NEW) and bool(changed) == (len(after) == 2048), key
    assert all(parameter.requires_grad for parameter in model.parameters())


@pytest.mark.parametrize("trains", ["new_rows", "everything"])
def test_small_steps_add_up_in_a_bf16_model(trains):
    model = small_model("llama").bfloat16()
    model.lm_head.weight.data.fill_(0.02)  # bf16's spacing here is 1.2e-4
    stage = Stage(trains, 30, 3e-5, 3e-5, warmup=0)
    helpers.train_stages(model, [stage], IDS[:32], new_ids=NEW, batches=Batches(2, 16))
    assert (model.lm_head.weight[NEW] != torch.tensor(0.02).bfloat16()).any()


@pytest.mark.parametrize(
    ("trains", "moved"),
    [
        ("embeddings", {"embed", "lm_head"}),
        ("lora", {"proj"}),
        ("everything", {"embed", "lm_head", "proj", "norm"}),
    ],
)
def test_what_each_stage_moves_among_old_weights(trains, moved):
    model = small_model("llama")
    before = copy.deepcopy(model.state_dict())
    helpers.train_stages(model, [Stage(trains, 3, 1e-2, 1e-2)], IDS, new_ids=NEW, batches=SMALL)
    after = model.state_dict()
    assert after.keys() == before.keys()
    old = slice(300, 1800)
    changed = [
        k
        for k, t in after.items()
        if not torch.equal(*(x[old] if len(t) == 2048 else x for x in (t, before[k])))
    ]
    assert {
        part for part in ("embed", "lm_head", "proj", "norm") if part in " ".join(changed)
    } == moved
    assert not torch.equal(after["lm_head.weight"][NEW], before["lm_head.weight"][NEW])


def test_merging_lora_leaves_a_tied_model_tied():
    model = small_model("llama", tie_word_embeddings=True)
    helpers.train_stages(model, [Stage("lora", 1, 1e-2, 1e-2)], IDS, new_ids=NEW, batches=SMALL)
    assert model.config.tie_word_embeddings
    assert model.lm_head.weight is model.model.embed_tokens.weight


def test_damped_steps_by_hand():
    matrix = torch.nn.Parameter(torch.zeros(3, 1))
    optimizer = torch.optim.AdamW([matrix], lr=0.1)
    damp_rare_rows(optimizer, {matrix}, torch.tensor([1, 2]), factor=10)
    matrix.grad = torch.tensor([[1e-3], [1.0], [7.0]])  # the new rows' mean square is 25
    optimizer.step()
    assert matrix[:, 0].tolist() == pytest.approx([-0.1, -1 / 26**0.5, -7 / 74**0.5], rel=1e-4)


def test_a_step_that_fp16_skips_leaves_the_new_rows_alone():
    matrix = torch.nn.Parameter(torch.ones(3, 1))
    optimizer = torch.optim.AdamW([matrix], lr=0.1, fused=True)
    damp_rare_rows(optimizer, {matrix}, torch.tensor([1, 2]), factor=10)
    scaler, moved = torch.amp.GradScaler("cpu"), []
    for factor in (torch.inf, 1.0, torch.inf):
        before, matrix.grad = matrix.tolist(), None
        scaler.scale(factor * matrix.sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        moved.append(matrix.tolist() != before)
    assert moved == [False, True, False] and matrix.isfinite().all()


@pytest.mark.parametrize("trains", ["new_rows", "lora", "everything"])
def test_a_stages_optimizer_state_is_freed_without_the_garbage_collector(trains):
    moments = []

    def watch(optimizer, *_):
        moments.extend(weakref.ref(state["exp_avg"]) for state in optimizer.state.values())

    gc.disable()
    try:
        with register_optimizer_step_post_hook(watch):
            stages = [Stage(trains, 1, 1e-3, 1e-3)]
            helpers.train_stages(small_model("llama"), stages, IDS, new_ids=NEW, batches=SMALL)
        assert moments and not any(moment() is not None for moment in moments)
    finally:
        gc.enable()


@pytest.mark.parametrize("batches", [Batches(4, 16, micro=1), Batches(4, 16, recompute=True)])
def test_saving_memory_changes_nothing(batches):
    stages, results = [Stage("new_rows", 2, 1e-3), Stage("everything", 2, 1e-3, 1e-4)], []
    for each in (SMALL, batches):
        logs = helpers.train_stages(small_model("llama"), stages, IDS, new_ids=NEW, batches=each)
        results.append([log.loss + log.grad_norm for log in logs])
    np.testing.assert_allclose(*results, rtol=1e-4)


def test_gradient_checkpointing_leaves_no_trace(recwarn):
    model = small_model("llama")
    batches = Batches(4, 16, recompute=True)
    helpers.train_stages(model, [Stage("lora", 1, 1e-3, 1e-3)], IDS, new_ids=NEW, batches=batches)
    assert not model.requires_grad_(False)(torch.tensor([[1]])).logits.requires_grad
    assert not hasattr(model, "peft_config")
    assert not [each for each in recwarn if "checkpointing" in str(each.message)]


def test_replay_share_is_exact_and_stages_see_fresh_text():
    target, original = np.arange(1000), np.arange(1000, 2000)
    first = Mixture(target, original, 0.2, 50, 10)
    second = Mixture(target, original, 0.2, 50, 10, seen=first.seen)
    starts = [int(window["input_ids"][0]) for mixture in (first, second) for window in mixture]
    assert all(sum(start >= 1000 for start in starts[at : at + 5]) == 1 for at in range(0, 100, 5))
    assert len(set(starts)) == 100


def test_boilerplate_is_read_but_not_learned_wherever_a_sequence_ends():
    text = np.tile([7, 8, 9, 10, 8, 9, 11], 5)
    wanted = np.tile([7, -100, -100, -100, 8, 9, 11], 5)
    mixture = Mixture(text, None, 0, 7, 5, boilerplate=[7, 8, 9, 10])
    for start, window in zip(mixture.start, mixture, strict=True):
        assert window["input_ids"].tolist() == text[start : start + 5].tolist()
        assert window["labels"].tolist() == wanted[start : start + 5].tolist()


def test_masked_ids_are_read_but_not_learned_and_a_sequence_always_has_a_label():
    mixture = Mixture(np.array([5, ~0, ~6, 7, 5, ~1, ~2, ~3]), None, 0, 2, 4)
    found = sorted((each["input_ids"].tolist(), each["labels"].tolist()) for each in mixture)
    assert found == [([5, 0, 6, 7], [5, -100, -100, 7]), ([5, 1, 2, 3], [5, -100, -100, 3])]


def test_boilerplate_costs_nothing_in_any_stage_or_split(layout):
    ids = np.random.default_rng(0).integers(2300, size=64)
    model = helpers.expand_model(helpers.load_model("tiny"), layout)
    windows = torch.tensor(ids).view(4, 16)
    logits = model(windows).logits[:, :-1].transpose(1, 2)
    losses = torch.nn.functional.cross_entropy(logits, windows[:, 1:], reduction="none").detach()
    losses[0, 2:11] = 0
    for trains, micro in (("new_rows", 4), ("new_rows", 1), ("everything", 1)):
        (log,) = helpers.train_stages(
            copy.deepcopy(model),
            [helpers.Stage(trains, 1, 1e-3, 1e-3)],
            ids,
            new_ids=layout.new_ids,
            boilerplate=ids[2:12],
            batches=helpers.Batches(4, 16, micro),
        )
        assert log.loss[0] == pytest.approx(float(losses.mean()), rel=1e-4)


def test_sampled_replay_is_the_base_models_own(growth, layout):
    base = helpers.load_model("tiny")
    loud = helpers.expand_model(base, layout, "standard_normal")  # its new rows would always win
    ids = sampled_replay(loud, growth.tokenizer, layout.new_ids, 600, 64)
    text = growth.tokenizer.decode(ids, skip_special_tokens=True)
    assert len(ids) >= 600 and " the " in text
    assert helpers.bits_per_byte(base, helpers.load_tokenizer("tiny"), text) < 2.5


def test_half_of_a_chat_models_samples_open_a_conversation():
    tokenizer = helpers.load_tokenizer("tiny")
    tokenizer.chat_template = "{% for m in messages %}[{{ m.role }}] {{ m.content }}{% endfor %}"
    ids = sampled_replay(helpers.load_model("tiny"), tokenizer, [], 600, 32)
    plain, chat = tokenizer.decode(ids[:290]), tokenizer.decode(ids[290:])
    assert "[user]" not in plain and chat.count("[user]") >= 8


def test_plans():
    model = helpers.load_model("tiny")
    stages, _ = Plan(steps=100).resolve(model, True)
    assert [(s.trains, s.steps, s.replay) for s in stages] == [
        ("new_rows", 25, 0.2),
        ("everything", 75, 0.2),
    ]
    assert stages[1].body_lr == 4e-4 < stages[1].row_lr
    assert [s.trains for s in Plan().resolve(model, False)[0]] == ["everything"]
    assert [s.steps for s in Plan(steps=1).resolve(model, True)[0]] == [1]
    first, second = Plan(["new-rows:steps=7", "lora:body_lr=1e-5,replay=0"], 20).resolve(
        model, True
    )[0]
    assert (first.steps, second.steps, second.body_lr, second.replay) == (7, 13, 1e-5, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stages": ["all"]}, "cannot train 'all'"),
        ({"stages": ["lora:rank=2"]}, "Cannot read the stage"),
        ({"stages": ["lora:warmup=100"]}, "share of the steps"),
        ({"stages": ["new_rows:steps=9", "lora"], "steps": 9}, "too many for 9"),
        ({"stages": ["lora:steps=9"], "steps": 20}, "name 9 steps, but there are to be 20"),
        ({"stages": ["lora:steps=1000000000000"]}, "at most"),
        ({"steps": 10**12}, "at most"),
        ({"batch_size": 10**12}, "at most"),
        ({"stages": ["lora:body_lr=nan"]}, "positive learning rates"),
        ({"stages": "lora"}, "as a list"),
        ({"replay_share": 20}, "from 0 to 1"),
        ({"steps": 0}, "at least one step"),
        ({"minutes": 0}, "more than 0"),
        ({"minutes": 5, "steps": 9}, "not both"),
        ({"minutes": 5, "stages": ["lora:steps=9"]}, "not both"),
        ({"report_to": ["tensorbord"]}, "no logger 'tensorbord'"),
        ({"report_to": ["neptune"]}, "neptune"),
        ({"report_to": "tensorboard"}, "as a list"),
        ({"batch_size": 0}, "at least one sequence"),
    ],
)
def test_bad_plans_fail_at_once(options, message):
    with pytest.raises(VocabError, match=message):
        Plan(**options)


def test_a_process_uses_one_gpu_of_several(tmp_path, monkeypatch):
    """The Trainer would otherwise wrap the model in DataParallel, and multiply the batch size."""
    monkeypatch.setattr(TrainingArguments, "n_gpu", property(lambda self: 4))
    model = small_model("llama")
    arguments = OneDeviceArguments(str(tmp_path), per_device_train_batch_size=4, use_cpu=True)
    trainer = Trainer(model, arguments)
    assert arguments.train_batch_size == 4
    assert trainer._wrap_model(model) is model

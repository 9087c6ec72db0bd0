import copy

import numpy as np
import pytest
import torch
from support import small_model

import helpers
from helpers import Batches, Stage
from helpers.training.batches import Mixture
from helpers.training.distillation import DRAWS, soft_labels
from helpers.training.loss import ModelWithLoss
from helpers.training.trainable_tokens import trainable_tokens

IDS = np.random.default_rng(0).integers(0, 2048, 100).astype(np.int32)
NEW = [*range(5, 300), *range(1800, 2040)]


def test_each_token_is_drawn_as_often_as_the_model_expects_it():
    model = small_model("llama")
    model.get_output_embeddings().weight.data *= 100  # so that a few tokens are likely
    labels = soft_labels(model, IDS, 16, NEW)
    ids = torch.tensor(np.resize(IDS, (7, 16))).long()  # the last sequence wraps around
    logits = model(ids).logits[:, :-1].detach().index_fill(2, torch.tensor(NEW), -torch.inf)
    counts = torch.nn.functional.one_hot(torch.tensor(labels[:, 1:]).long(), 2048).sum(2)
    is_new = torch.isin(ids[:, 1:], torch.tensor(NEW))
    assert (counts - DRAWS * logits.softmax(2))[~is_new].abs().max() < 1.001
    assert counts[~is_new].max() > DRAWS / 2 and not counts[~is_new][:, NEW].any()
    assert is_new.any() and (counts.gather(2, ids[:, 1:, None])[is_new] == DRAWS).all()


def test_only_replay_gets_soft_labels():
    soft = np.arange(7)[:, None, None].repeat(16, 1).repeat(DRAWS, 2)
    data = Mixture(IDS + 10, np.arange(112) // 16, 0.5, 14, 16, soft_labels=soft)
    assert all((data[n]["targets"] == data[n]["input_ids"][:, None]).all() for n in range(14))
    data.soft_labels = soft + 1
    changed = [(data[n]["targets"] != data[n]["input_ids"][:, None]).any() for n in range(14)]
    assert changed == [True, False] * 7


@pytest.mark.parametrize("kind", ["llama", "phi"])
def test_both_losses_are_the_cross_entropy_with_the_draws(kind):
    model, ids = small_model(kind), torch.tensor(IDS[:64]).long().view(4, 16)
    head = model.get_output_embeddings()
    for parameter in head.parameters():
        parameter.data.normal_(generator=torch.manual_seed(0))
    targets = torch.randint(2048, (4, 16, 3), generator=torch.manual_seed(0))
    labels = ids.masked_fill(ids % 3 == 0, -100)
    shares = torch.nn.functional.one_hot(targets[:, 1:], 2048).float().mean(2)
    losses = -(shares * model(ids).logits[:, :-1].log_softmax(2)).sum(2)
    expected = (losses * (labels[:, 1:] != -100)).mean()
    torch.testing.assert_close(ModelWithLoss(model)(ids, labels, targets)["loss"], expected)
    with trainable_tokens(model.requires_grad_(False), NEW):
        lean = ModelWithLoss(model)
        assert lean.skips_old_logits
        torch.testing.assert_close(lean(ids, labels, targets)["loss"], expected)


def test_a_model_drifts_less_on_its_own_predictions(english):
    base, text = helpers.load_model("tiny"), helpers.pack(helpers.load_tokenizer("tiny"), english)
    unseen = torch.tensor(text[-512:]).long().view(8, 64)

    def drift(distill):
        model, stage = copy.deepcopy(base), Stage("everything", 8, 2e-4, 2e-4, replay=1)
        options = {"distill": distill, "batches": Batches(2, 64)}
        helpers.train_stages(model, [stage], text[:1024], text[:1024], **options)
        before, after = (each(unseen).logits.detach().log_softmax(2) for each in (base, model))
        return (before.exp() * (before - after)).sum(2).mean()

    assert drift(True) < drift(False) / 2

"""Calibration's shortcuts, against transformers running a really expanded model."""

import numpy as np
import pytest
import torch
from architectures import ARCHITECTURES, build

import helpers
from helpers import Layout, NewRows
from helpers.initializers.calibrated.fit import Fit, fitting_problem
from helpers.initializers.calibrated.frozen_model import FrozenModel
from helpers.initializers.calibrated.lm_head import HeadRegression
from helpers.initializers.calibrated.negatives import Negatives
from helpers.initializers.calibrated.optimizer import SecondMoment, whitener
from helpers.initializers.calibrated.token_stream import TokenStream

# New id 0 was inserted before the old ones, and splits into old ids 1 and 2.
MOVED = Layout(old_to_new=(1, 2, 3), new_ids=(0,), pieces=((1, 2),))


def test_slots_and_the_old_tokenization_by_hand():
    stream = TokenStream(np.array([1, 0, 3, 0]), MOVED)
    assert (stream.slots.tolist(), stream.counts.tolist()) == ([0, 3, 2, 3], [2])
    old, ends = stream.in_old_tokens(np.array([[0, 3], [3, 3], [0, 2]]))
    assert old.tolist() == [[0, 1, 2], [1, 2, 1], [0, 2, 0]]
    assert ends.tolist() == [[1, 3], [2, 4], [1, 2]]


def test_soft_targets_come_from_like_contexts_and_trust_a_common_pair():
    stream = TokenStream(np.array([1, 0, 2] * 900 + [3, 0, 3] + [2, 0, 1] * 900), MOVED)
    common, rare = stream.soft_targets(np.array([1, 2701]), 2000)
    assert (np.concatenate([common, rare]) == 3).mean() < 0.01  # it never follows itself
    assert (common == 1).mean() == pytest.approx(0.95, abs=0.02)  # 0.9 by pair, half of the rest
    assert (rare == 1).mean() == pytest.approx(0.5, abs=0.04)


def test_a_rare_token_takes_most_of_its_soft_targets_from_the_whole_corpus():
    stream = TokenStream(np.array([1] * 995 + [0, 2] * 5), MOVED)
    (targets,) = stream.soft_targets(np.array([997]), 4000)
    assert (targets == 1).mean() == pytest.approx(1 - (100 / 104) * (20 / 25), abs=0.03)


def test_the_whitener_inverts_the_damped_moment():
    moment = torch.tensor([[4.0, 1.0], [1.0, 2.0]])
    whiten = whitener(moment)
    torch.testing.assert_close(whiten @ whiten.T @ (moment + 0.3 * torch.eye(2)), torch.eye(2))


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_the_heads_gradient_is_the_expanded_models(name, growth, layout, chinese, monkeypatch):
    model = build(name)
    if name == "gemma2":
        model.config.final_logit_softcapping = 2.0  # low enough to matter
    head = model.get_output_embeddings()
    inputs, rows = torch.randn(2, 300, head.weight.shape[1])
    bias = None if head.bias is None else torch.randn(300)
    stream = TokenStream(helpers.pack(growth.tokenizer, chinese[:5]), layout)
    positions = stream.sequences(1, 9)
    monkeypatch.setattr(stream, "sequences", lambda *_: positions)
    monkeypatch.setattr(
        stream, "soft_targets", lambda at, n: stream.slots[at + 1, None].repeat(n, 1)
    )
    monkeypatch.setattr("helpers.initializers.calibrated.lm_head._BATCH", 1)
    regression = HeadRegression(
        FrozenModel(model, 2048, [2040]), stream, bias, Negatives(rows[:0], rows[:0, 0])
    )
    regression.cache_more(inputs)
    stream.rng = np.random.default_rng(0)
    place = 8 - int(9 * (1 - np.random.default_rng(0).random() ** 0.5))
    ours = regression.gradient(rows, torch.eye(rows.shape[1]))

    grown = helpers.expand_model(model, layout, lambda *_: NewRows(inputs, rows, bias), untie=True)
    logits = grown(torch.tensor([[2040, *stream.slots[positions[0]]]])).logits[0, place + 1, :2348]
    loss = -logits.log_softmax(0)[stream.slots[positions[0, place] + 1]]
    (theirs,) = torch.autograd.grad(loss, grown.get_output_embeddings().weight)
    direction = torch.nn.functional.normalize  # a constant logit scale only sets the step's size
    torch.testing.assert_close(
        direction(ours.flatten(), dim=0),
        direction(theirs[2048:2348].flatten(), dim=0),
        rtol=1e-3,
        atol=1e-4,
    )


def test_the_heads_steps_avoid_a_direction_that_only_the_original_language_uses(
    growth, layout, chinese
):
    ids, rows = helpers.pack(growth.tokenizer, chinese[:20]), torch.randn(300, 128) / 10
    tiny = helpers.load_model("tiny"), helpers.load_tokenizer("tiny")
    with fitting_problem(*tiny, layout, ids, 0) as problem:
        usual = Fit(problem, rows, rows, None, 0).whiten_head
        states = problem.negatives.states
        states[:, 7] += 10 * states.std() * torch.randn(len(states))
        changed = Fit(problem, rows, rows, None, 0).whiten_head
    assert changed[7].norm() < usual[7].norm() / 3


def test_nearly_constant_vectors_can_be_whitened():
    noise = torch.randn(256, 64, generator=torch.manual_seed(0))
    (moment := SecondMoment()).add(noise[0] ** 3 + 1e-4 * noise)
    assert whitener(moment.relative()).isfinite().all()

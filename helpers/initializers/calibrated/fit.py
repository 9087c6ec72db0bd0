"""Fit the new input embeddings and LM head rows in turn. docs/initializers.md has the method.

The constants were chosen on SmolLM2, with Chinese and Thai text.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from time import perf_counter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from helpers.initializers.calibrated.distillation import DistillationBatch
from helpers.initializers.calibrated.frozen_model import FrozenModel
from helpers.initializers.calibrated.lm_head import HeadRegression
from helpers.initializers.calibrated.negatives import Negatives, negative_examples
from helpers.initializers.calibrated.optimizer import (
    SecondMoment,
    WhitenedAdam,
    shared_features,
    whitener,
)
from helpers.initializers.calibrated.token_stream import TokenStream
from helpers.model.seeding import seeded
from helpers.tokens.encoding import start_ids
from helpers.tokens.layout import Layout
from helpers.tokens.packing import TokenIds

_HEAD_UPDATES = 6  # in one step, which then costs about as much as a step on the input embeddings


class Problem(NamedTuple):
    """What stays the same while the new embeddings are fitted."""

    frozen: FrozenModel
    stream: TokenStream
    negatives: Negatives


@contextmanager
def fitting_problem(
    model: PreTrainedModel,
    old_tokenizer: PreTrainedTokenizerBase,
    layout: Layout,
    ids: TokenIds,
    seed: int,
) -> Iterator[Problem]:
    """Prepare the base model and the corpus `ids`. Leaving the block restores the model's mode."""
    with ExitStack() as undo, torch.no_grad(), seeded(seed):
        undo.callback(model.train, model.training)
        frozen = FrozenModel(model.eval(), layout.old_size, start_ids(old_tokenizer))
        negatives = negative_examples(frozen, layout, old_tokenizer)
        yield Problem(frozen, TokenStream(ids, layout), negatives)


class Fit:
    """Optimizes copies of `inputs` and `head`, both [K, d]. With no `head`, the model is tied."""

    def __init__(
        self, problem: Problem, inputs: Tensor, head: Tensor | None, bias: Tensor | None, seed: int
    ) -> None:
        self.frozen, self.stream, negatives = problem
        self.stream.rng = np.random.default_rng(seed)
        self.regression = HeadRegression(self.frozen, self.stream, bias, negatives)
        counts = torch.from_numpy(self.stream.counts + 0.5).float()
        frequencies, device = counts / counts.sum(), self.frozen.model.device
        both = inputs if head is None else torch.cat([inputs, head], 1)
        with seeded(seed):
            features = shared_features(both, frequencies).to(device)
        self.inputs = inputs.to(device, copy=True)
        # Subwords overstate how much new tokens differ: halfway to their mean predicts better.
        self.head = self.inputs if head is None else head.lerp(frequencies @ head, 0.5).to(device)

        self.batches = deque([DistillationBatch(self.frozen, self.stream)], maxlen=16)
        self.gradients, self.states, self.negatives = SecondMoment(), SecondMoment(), SecondMoment()
        self._input_gradients(self.batches[0])
        states = torch.cat([self.regression.cache_more(self.inputs) for _ in range(2)])
        self.states.add(states)
        self.negatives.add(negatives.states if len(negatives.states) > 1 else states)
        self._update_whitening()
        self.regression.match_frequencies(self.head, self.whiten_head)

        # The inputs' learning rates are fractions of a typical entry. The head's are fractions of
        # the change that moves a logit by 1.
        size = float(inputs.square().mean().sqrt())
        reach = float(states.var(0).sum().sqrt()) * self.frozen.logit_scale + 1e-12
        own = 0.065 if head is None else 0.04
        self.input_optimizer = WhitenedAdam(self.inputs, features, 0.125 * size, 0.04 * size, 1.0)
        self.head_optimizer = WhitenedAdam(self.head, features, own / reach, 0.017 / reach, 0.1)

    def run(self, steps: int, progress: bool = False) -> float:
        """Take the steps, and return the median seconds of one."""
        times = [perf_counter()]
        for number in tqdm(range(steps), "calibrating", unit="step", disable=not progress):
            self.step(number, steps)
            self.inputs[0, 0].item()  # an accelerator may still be working
            times.append(perf_counter())
        return float(np.median(np.diff(times))) if steps else 0.0

    def step(self, number: int, steps: int) -> None:
        """The LM head's share of the steps grows from none to all, as the inputs settle."""
        done = number / steps
        if self.head_optimizer.count < _HEAD_UPDATES * number * done / 2:
            self.states.add(self.regression.cache_more(self.inputs))
            for _ in range(_HEAD_UPDATES):
                gradient = self.regression.gradient(self.head, self.whiten_head)
                self.head_optimizer.step(gradient, self.whiten_head, 1 - done**2)
        else:
            self.batches.append(DistillationBatch(self.frozen, self.stream))
            # The teacher's forward pass is the expensive part, so each batch is used twice.
            for batch in (self.batches[-1], self.batches[0]):
                rows, gradients = self._input_gradients(batch)
                gradient = torch.zeros_like(self.inputs)
                gradient.index_add_(0, rows, gradients @ self.whiten_inputs)
                self.input_optimizer.step(gradient, self.whiten_inputs, 1 - done)
        # Whitening costs d^3, and the moments settle early, so a long fit does it no more often.
        if number < 4 or number % max(8, steps // 32) == 0:
            self._update_whitening()

    def _input_gradients(self, batch: DistillationBatch) -> tuple[Tensor, Tensor]:
        rows, gradients = batch.gradients(self.inputs)
        self.gradients.add(torch.nn.functional.normalize(gradients))
        return rows, gradients

    def _update_whitening(self) -> None:
        # Whitening by the corpus alone would take its largest steps in the directions that only
        # the original language uses, and new tokens would then leak into that language.
        states = self.states.relative() + self.negatives.relative()
        gradients = self.gradients.relative()
        if self.head is self.inputs:  # each objective then avoids the directions the other needs
            gradients, states = gradients + 1.5 * states, states + 0.7 * gradients
        self.whiten_inputs, self.whiten_head = whitener(gradients), whitener(states)

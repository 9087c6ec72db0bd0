"""Head rows: with hidden states cached, fitting them is logistic regression.

The old rows are frozen, so all that they contribute to a state's softmax is one number, the
log-sum-exp of their logits. A step then costs K x d a state and never runs the model.
"""

import numpy as np
import torch
from torch import Tensor

from helpers.calibration.reader import Reader
from helpers.calibration.text import Stream

_WINDOWS, _LENGTH = 8, 32
_BATCH, _GUARDS, _LABELS = 512, 64, 32
_CAPACITY = 1 << 16


class Regression:
    """Keeps the latest states of the corpus, and `guards`: states where no new token belongs."""

    def __init__(
        self, reader: Reader, stream: Stream, bias: Tensor | None, guards: tuple[Tensor, Tensor]
    ) -> None:
        self.reader, self.stream, self.guards = reader, stream, guards
        self.bias = None if bias is None else bias.to(guards[0].device)
        self.states = guards[0].new_empty(_CAPACITY, guards[0].shape[1])
        self.old_totals = guards[0].new_empty(_CAPACITY)
        self.positions, self.count = np.zeros(_CAPACITY, int), 0

    def read_more(self, inputs: Tensor) -> Tensor:
        """Cache the states of some more windows, read with the rows `inputs`, and return them."""
        positions = self.stream.windows(_WINDOWS, _LENGTH)
        slots = self.stream.slots[positions]
        numbers = slots[slots >= self.stream.old_size] - self.stream.old_size
        places = (self.count + np.arange(positions.size)) % _CAPACITY
        states, totals = self.reader.last_states(slots, inputs[numbers])
        self.states[places], self.old_totals[places] = states, totals
        self.positions[places] = positions.ravel()
        self.count += positions.size
        return states

    def match_frequencies(self, head: Tensor, whiten: Tensor) -> None:
        """Shift each row until its mean probability is its token's share of the corpus.

        Most heads have no bias, but some direction has a product of about 1 with every state.
        """
        states, totals = self.states[: self.count], self.old_totals[: self.count]
        direction = whiten @ (states.mean(0) @ whiten)
        direction /= direction @ states.mean(0) * self.reader.logit_scale
        counts = torch.from_numpy(self.stream.counts + 0.5).float().to(head.device)
        wanted = (counts / (len(self.stream.slots) - len(self.stream.new_at) + 0.5)).log()
        for _ in range(4):
            logits = torch.cat([self._logits(states, head), totals[:, None]], 1)
            found = logits.log_softmax(1).logsumexp(0)
            head += (wanted - (found[:-1] - found[-1])).clamp(-10, 10)[:, None] * direction

    def gradient(self, head: Tensor, whiten: Tensor) -> Tensor:
        """Of the next-token loss on a batch of cached states, [K, d], times `whiten`."""
        rng, kept = self.stream.rng, min(self.count, _CAPACITY)
        # Later states were read with better input rows, so they are drawn more often.
        chosen = (self.count - 1 - (kept * (1 - rng.random(_BATCH) ** 0.5)).astype(int)) % _CAPACITY
        guards = rng.permutation(len(self.guards[0]))[:_GUARDS]
        states = torch.cat([self.states[chosen], self.guards[0][guards]])
        totals = torch.cat([self.old_totals[chosen], self.guards[1][guards]])
        logits = self._logits(states, head)
        slope = 1 - (logits / self.reader.cap).square() if self.reader.cap else None
        whole = torch.logaddexp(totals, logits.logsumexp(1))
        errors = logits.sub_(whole[:, None]).clamp_(min=-40).exp_()  # no denormals, which are slow
        labels = self.stream.labels(self.positions[chosen], _LABELS) - self.stream.old_size
        rows = torch.from_numpy(labels).to(head.device)
        errors.scatter_add_(1, rows.clamp(min=0), (rows >= 0) / -_LABELS)
        return (errors if slope is None else errors * slope).T @ (states @ whiten)

    def _logits(self, states: Tensor, head: Tensor) -> Tensor:
        return self.reader.finish(torch.nn.functional.linear(states, head, self.bias))

"""The training data: sequences of target-language text, mixed with replay."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from helpers.errors import VocabError

IGNORED = -100  # the label for which transformers computes no loss
_MAX_SEQUENCES = 10**8  # their order is held in memory


def require_replay_text(replay: float, original: np.ndarray | None) -> None:
    if replay and original is None:
        raise VocabError(f"A replay share of {replay} needs text to replay; give some, or 0.")


class Mixture(torch.utils.data.Dataset[dict[str, torch.Tensor]]):
    """A data set of `input_ids` and `labels`, which mixes target-language text with replay.

    Replayed sequences are evenly spaced, so their share is exact over any range of steps. Each text
    is visited in a random order, and no sequence repeats before all have been seen.

    Args:
        target: The target-language token ids, from `pack`. One that it masked gets no label.
        original: The original-language token ids, or `None` if `replay` is 0.
        replay: The share of the sequences, from 0 to 1, that come from `original`.
        count: The number of sequences.
        length: The sequence length, in tokens.
        seed: Chooses the order.
        seen: How many sequences of each text earlier stages took, from their mixture's `seen`.
        boilerplate: A run of ids, such as a chat template's system prompt, whose labels are masked
            after its first id. A model that is trained on it in every conversation recites it.
        soft_labels: From `distillation.soft_labels`, for `original`. With these, each item also has
            `targets`, which holds several labels for each position.
    """

    def __init__(
        self,
        target: np.ndarray,
        original: np.ndarray | None,
        replay: float,
        count: int,
        length: int,
        seed: int = 0,
        seen: tuple[int, int] = (0, 0),
        boilerplate: Sequence[int] = (),
        soft_labels: np.ndarray | None = None,
    ) -> None:
        require_replay_text(replay, original)
        if count > _MAX_SEQUENCES:
            raise VocabError(
                f"A stage can take {_MAX_SEQUENCES:,} sequences at most, not {count:,}."
            )
        self.texts: list[Any] = [target, original]
        self.length, self.boilerplate = length, np.array(boilerplate)
        self.soft_labels = soft_labels
        self.source = np.diff(np.floor(np.arange(count + 1) * replay + 0.5)).astype(int)
        self.start = np.zeros(count, int)
        for source in np.unique(self.source):
            sequences = -(-len(self.texts[source]) // length)
            order = np.random.default_rng([seed, source]).permutation(sequences)
            mine = self.source == source
            self.start[mine] = np.resize(np.roll(order, -seen[source]), mine.sum()) * length
        self.seen_before = seen
        self.seen = self.seen_after(count)

    def seen_after(self, count: int) -> tuple[int, int]:
        """How many sequences of each text have been taken after the first `count` of these."""
        replayed = int(self.source[:count].sum())
        return self.seen_before[0] + count - replayed, self.seen_before[1] + replayed

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        text = self.texts[self.source[index]]
        run = len(self.boilerplate)  # one may begin before the sequence, or end after it
        positions = (self.start[index] + np.arange(-run, self.length + run)) % len(text)
        stored = text[positions].astype(np.int64)  # a masked id is stored as ~id
        ids, labels = np.maximum(stored, ~stored), np.where(stored < 0, IGNORED, stored)
        if run:
            for at in np.flatnonzero((sliding_window_view(ids, run) == self.boilerplate).all(1)):
                labels[at + 1 : at + run] = IGNORED
        ids, labels = ids[run : run + self.length], labels[run : run + self.length]
        if (labels[1:] == IGNORED).all():
            labels[-1] = ids[-1]  # the mean loss of no labels is NaN
        item = {"input_ids": ids, "labels": labels}
        if self.soft_labels is not None:
            item["targets"] = ids[:, None].repeat(self.soft_labels.shape[2], 1)
            if self.source[index]:
                item["targets"][:] = self.soft_labels[self.start[index] // self.length]
        return {key: torch.tensor(value) for key, value in item.items()}

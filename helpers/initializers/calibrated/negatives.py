"""Negative examples for the LM head: hidden states at which no new token could come next.

They come from text that the base model generates itself. Without them, nothing would keep the new
tokens' logits low outside the corpus's language.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from helpers.initializers.calibrated.frozen_model import FrozenModel
from helpers.model.generation import generate_ids
from helpers.tokens.encoding import chat_prefix
from helpers.tokens.layout import Layout

_SAMPLES = 32
_DOCUMENT_TOKENS, _CHAT_TOKENS = 33, 48  # a conversation must get past the user's turn
_MARGIN = 6.0  # nats by which the old logits are understated, to cover text unlike the samples


class Negatives(NamedTuple):
    states: Tensor  # [N, d], the LM head's input
    old_logsumexp: Tensor  # [N], over the old tokens' logits


def negative_examples(
    frozen: FrozenModel, layout: Layout, old_tokenizer: PreTrainedTokenizerBase
) -> Negatives:
    """Sample documents and, for a chat model, conversations."""
    parts = [_sample(frozen, layout, frozen.start, _DOCUMENT_TOKENS, old_tokenizer.eos_token_id)]
    if prefix := chat_prefix(old_tokenizer):
        parts.append(_sample(frozen, layout, prefix, _CHAT_TOKENS, None))
    states, old_logsumexp = map(torch.cat, zip(*parts, strict=True))
    return Negatives(states, old_logsumexp - _MARGIN)


def _sample(
    frozen: FrozenModel, layout: Layout, prompt: list[int], count: int, eos_id: int | None
) -> Negatives:
    padding = range(layout.old_size, len(frozen.head.weight))
    samples = generate_ids(frozen.model, eos_id, [prompt] * _SAMPLES, count, banned=padding)
    start = frozen.start  # which FrozenModel puts first itself
    given = prompt[len(start) :] if prompt[: len(start)] == start else prompt
    ids = np.array([given + sample + [-1] * (count - len(sample)) for sample in samples])
    states, old_logsumexp = frozen.last_states(ids[:, :-1].clip(0))
    # A new token could have come wherever the next old token is some new token's first subword.
    negative = ~np.isin(ids[:, 1:], [-1, *(each[0] for each in layout.pieces if each)])
    negative[1:, : len(given)] = False  # every sample has the same prompt
    kept = torch.from_numpy(negative.ravel())
    return Negatives(states[kept], old_logsumexp[kept])

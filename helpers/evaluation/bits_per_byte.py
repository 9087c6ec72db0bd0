"""Bits per byte: a loss that can be compared across vocabularies.

The loss per token, and so perplexity, cannot be compared, since a longer token holds more text.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from tqdm import tqdm
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from helpers.errors import VocabError
from helpers.model.layers import (
    context_length,
    embedding_layer,
    lm_head,
    require_embeddings,
    tokens_per_batch,
)
from helpers.model.onednn import fast_inference
from helpers.tokens.encoding import encode, start_ids

MAX_WINDOW = 1024
Scored = tuple[list[int], int]  # ids from the start token on, and how many of them are only context


def bits_per_byte(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, texts: str | Sequence[str]
) -> float:
    """Measure a model's total loss on a text, in bits, divided by the text's length in UTF-8.

    Every token is scored once, the first included. A long text is scored with a sliding window of
    at most 1,024 tokens.

    Args:
        model: A causal language model.
        tokenizer: That model's tokenizer.
        texts: One text, or a list of them. Use text that the model was not trained on.

    Returns:
        The bits per byte over all texts. Lower is better.
    """
    texts = [texts] if isinstance(texts, str) else texts
    return float(text_bits(model, tokenizer, texts).sum() / sum(len(t.encode()) for t in texts))


def text_bits(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    texts: Sequence[str],
    *,
    progress: bool = False,
) -> np.ndarray:
    """-log2 of each text's probability."""
    if not any(texts):
        raise VocabError("There is no text to score; give at least one document.")
    start = start_ids(tokenizer)
    return continuation_bits(
        model, [(start + ids, len(start)) for ids in encode(tokenizer, texts)], progress
    )


def continuation_bits(
    model: PreTrainedModel, texts: Sequence[Scored], progress: bool
) -> np.ndarray:
    """-log2 of each text's probability given its context. A long one gets a sliding window."""
    size, rows = context_length(model, MAX_WINDOW), len(embedding_layer(model).weight)
    require_embeddings(model, max(max(ids) for ids, _ in texts))
    windows = [(n, window) for n, text in enumerate(texts) for window in _windows(*text, size)]
    windows.sort(key=lambda entry: -len(entry[1][0]))
    budget = tokens_per_batch(rows)
    bits, was_training = np.zeros(len(texts)), model.training
    model.eval()
    with (
        fast_inference(model),
        tqdm(total=len(windows), desc="scoring", delay=2, leave=False, disable=not progress) as bar,
    ):
        while windows:
            count = max(1, budget // len(windows[0][1][0]))
            (numbers, batch), windows = zip(*windows[:count], strict=True), windows[count:]
            np.add.at(bits, list(numbers), _nats(model, batch) / math.log(2))
            bar.update(len(batch))
    model.train(was_training)
    return bits


def _nats(model: PreTrainedModel, windows: Sequence[Scored]) -> np.ndarray:
    """Each window's loss. The LM head, half of a small model's work, skips unscored positions."""
    # Padding comes last, where a causal model's real tokens never see it.
    length = len(windows[0][0])
    ids = torch.tensor([w + w[:1] * (length - len(w)) for w, _ in windows], device=model.device)
    scored = torch.zeros_like(ids[:, 1:], dtype=torch.bool)
    for row, (window, context) in zip(scored, windows, strict=True):
        row[context - 1 : len(window) - 1] = True
    inputs, head = ids[:, :-1], lm_head(model)
    with head.register_forward_pre_hook(lambda _, args: args[0][scored][None]):
        (logits,) = model(inputs, attention_mask=torch.ones_like(inputs), use_cache=False).logits
    parts = zip(logits.split(32), ids[:, 1:][scored].split(32), strict=True)  # each stays in cache
    losses = torch.cat([cross_entropy(z.float(), y, reduction="none") for z, y in parts])
    return np.bincount(scored.nonzero()[:, 0].cpu().numpy(), losses.cpu().numpy(), len(windows))


def _windows(ids: list[int], done: int, size: int) -> Iterator[Scored]:
    """Overlapping windows that score each id after the first `done` exactly once.

    Every window opens with the start token, which models lean on as an attention sink.
    """
    first = 1 if len(ids) <= size else max(1, done - 3 * size // 4)
    while done < len(ids):
        window = ids[:1] + ids[first : first + size - 1]
        yield window, 1 + done - first
        done = first + len(window) - 1
        first = max(1, done - size // 4)

"""Bits per byte: a loss that can be compared across vocabularies.

Loss a token cannot be, since a larger token holds more text. Here every token of a text is
scored, the first included, and the total is divided by the text's length in UTF-8.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from tqdm import tqdm

from helpers.errors import VocabError
from helpers.models import Model, context_length
from helpers.products import fast_inference
from helpers.tokens.encoding import encode, start_id

MAX_WINDOW = 1024
_RESAMPLES = 2000
Scored = tuple[list[int], int]  # ids from the start token on, and how many of them are only context


def bits_per_byte(model: Model, tokenizer: Any, texts: str | Sequence[str]) -> float:
    texts = [texts] if isinstance(texts, str) else texts
    return float(text_bits(model, tokenizer, texts).sum() / sum(len(t.encode()) for t in texts))


def text_bits(
    model: Model, tokenizer: Any, texts: Sequence[str], *, progress: bool = False
) -> np.ndarray:
    """-log2 of each text's probability."""
    if not any(texts):
        raise VocabError("There is no text to score; give at least one document.")
    start = start_id(tokenizer)
    return ending_bits(model, [([start, *ids], 1) for ids in encode(tokenizer, texts)], progress)


def ending_bits(model: Model, texts: Sequence[Scored], progress: bool) -> np.ndarray:
    """-log2 of each text's probability given its context. A long one is read in windows."""
    size, rows = context_length(model, MAX_WINDOW), len(model.get_input_embeddings().weight)
    if max(max(ids) for ids, _ in texts) >= rows:
        raise VocabError(f"The tokenizer gives ids beyond the model's {rows} rows; expand it.")
    windows = [(n, window) for n, text in enumerate(texts) for window in _windows(*text, size)]
    windows.sort(key=lambda entry: -len(entry[1][0]))
    budget = min(4096, (1 << 26) // rows)  # tokens a batch, which bounds the logits' memory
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


def _nats(model: Model, windows: Sequence[Scored]) -> np.ndarray:
    """Each window's loss. The head, half of a small model's work, sees only the scored places."""
    # Padding comes last, where a causal model's real tokens never see it.
    width = len(windows[0][0])
    ids = torch.tensor([w + w[:1] * (width - len(w)) for w, _ in windows], device=model.device)
    scored = torch.zeros_like(ids[:, 1:], dtype=torch.bool)
    for row, (window, context) in zip(scored, windows, strict=True):
        row[context - 1 : len(window) - 1] = True
    inputs, head = ids[:, :-1], model.get_output_embeddings()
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


def interval(numerators: np.ndarray, denominators: np.ndarray) -> tuple[float, float] | None:
    """A 95% bootstrap interval for the ratio of two sums, resampling their entries together.

    None for fewer than five entries, whose interval would be falsely narrow.
    """
    if len(numerators) < 5:
        return None
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(numerators), size=len(numerators)) for _ in range(_RESAMPLES))
    ratios = [numerators[draw].sum() / denominators[draw].sum() for draw in draws]
    low, high = np.percentile(ratios, [2.5, 97.5])
    return float(low), float(high)

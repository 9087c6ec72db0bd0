"""Samples from a model, and how fast it writes."""

from collections.abc import Sequence
from functools import partial
from time import perf_counter
from typing import Any

import torch

from helpers.models import Model, context_length
from helpers.tokens.encoding import encode, start_id
from helpers.writing import continue_ids


def generate(model: Model, tokenizer: Any, prompt: str, tokens: int = 32, *, seed: int = 0) -> str:
    """Up to `tokens` more tokens of text, each sampled from the 20 likeliest."""
    return _write(model, tokenizer, [prompt], tokens, seed)[0][0]


def writing_speed(model: Model, tokenizer: Any, prompts: Sequence[str]) -> dict[str, Any]:
    """Characters a second for one prompt, and what was written.

    The prompts are continued side by side, and each is charged the whole of every step it took.
    """
    _write(model, tokenizer, prompts, 2)  # warm up
    times: list[float] = []
    while len(times) < 3 and sum(times) < 0.5:  # a brief timing is noisy: take the best of a few
        began = perf_counter()
        texts, steps = _write(model, tokenizer, prompts, 32)
        times.append(perf_counter() - began)
    seconds = min(times) * sum(steps) / max(steps)
    whole = sum(len(text.replace("\ufffd", "")) for text in texts)
    samples = [{"prompt": p, "continuation": t} for p, t in zip(prompts, texts, strict=True)]
    return {"characters_per_second": whole / seconds, "samples": samples}


def _write(
    model: Model, tokenizer: Any, prompts: Sequence[str], tokens: int, seed: int = 0
) -> tuple[list[str], list[int]]:
    """Each prompt's continuation, and how many tokens that has."""
    room, start = max(1, context_length(model, 1024) - tokens - 1), start_id(tokenizer)
    given = [[start, *ids[-room:]] for ids in encode(tokenizer, prompts)]
    torch.manual_seed(seed)
    rows = continue_ids(model, tokenizer.eos_token_id, given, tokens, top_k=20)
    text = partial(tokenizer.decode, skip_special_tokens=True)
    texts = [text(ids + more)[len(text(ids)) :] for ids, more in zip(given, rows, strict=True)]
    return texts, list(map(len, rows))

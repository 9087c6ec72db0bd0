"""Samples from a model, and how fast it writes."""

import time
from collections.abc import Sequence
from typing import Any

import torch

from helpers.models import Model, context_length
from helpers.tokens.encoding import encode, start_id
from helpers.writing import continue_ids


def generate(model: Model, tokenizer: Any, prompt: str, tokens: int = 32, *, seed: int = 0) -> str:
    """Up to `tokens` more tokens of text, each sampled from the 20 likeliest."""
    room = context_length(model, 1024) - tokens - 1
    ids = [start_id(tokenizer), *encode(tokenizer, [prompt])[0][-max(room, 1) :]]
    torch.manual_seed(seed)
    (more,) = continue_ids(model, tokenizer.eos_token_id, torch.tensor([ids]), tokens, top_k=20)
    before, after = (tokenizer.decode(each, skip_special_tokens=True) for each in (ids, ids + more))
    return after[len(before) :]


def writing_speed(model: Model, tokenizer: Any, prompts: Sequence[str]) -> dict[str, Any]:
    """Characters a second, one prompt at a time, and what was written."""
    generate(model, tokenizer, prompts[0], 2)  # warm up
    began = time.perf_counter()
    samples = [{"prompt": p, "continuation": generate(model, tokenizer, p)} for p in prompts]
    seconds = time.perf_counter() - began
    whole = sum(len(each["continuation"].replace("\ufffd", "")) for each in samples)
    return {"characters_per_second": whole / seconds, "samples": samples}

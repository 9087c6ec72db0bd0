"""Sample continuations from a model: for replay, for calibration's guards and for reports."""

from collections.abc import Sequence

import torch
from transformers import GenerationConfig

from helpers.errors import VocabError
from helpers.models import Model


def continue_ids(
    model: Model,
    end: int | None,
    prompts: torch.Tensor,
    count: int,
    *,
    top_k: int = 0,
    banned: Sequence[int] = (),
) -> list[list[int]]:
    """Sample up to `count` ids after each row of `prompts` [N, T], through the first `end`.

    The model's own generation settings are overruled, so that models are compared alike.
    """
    prompts = prompts.to(model.device)
    # transformers fills whatever a call leaves unset, such as beams or min_p, from the model's.
    own, model.generation_config = model.generation_config, GenerationConfig()
    try:
        rows = model.generate(
            prompts,
            attention_mask=torch.ones_like(prompts),
            max_new_tokens=count,
            logits_processor=[lambda _, logits: _choose(logits, top_k)],
            suppress_tokens=list(banned) or None,
            eos_token_id=end,
            pad_token_id=end,
            use_cache=True,
        )[:, prompts.shape[1] :].tolist()
    finally:
        model.generation_config = own
    return [row[: row.index(end) + 1] if end in row else row for row in rows]


def _choose(logits: torch.Tensor, top_k: int) -> torch.Tensor:
    """Draw one id a row, and return scores in which it is the highest."""
    if top_k:
        floor = logits.topk(min(top_k, logits.shape[1])).values[:, -1:]
        logits = logits.masked_fill(logits < floor, -torch.inf)
    shares = logits.softmax(1)
    if shares[:, 0].isnan().any():
        raise VocabError("The model's logits are not finite; `vocabx audit` may find the cause.")
    if shares.is_cpu:  # multinomial draws a number for every logit, and costs as much as the head
        totals = shares.cumsum(1)
        chosen = torch.searchsorted(totals, (1 - torch.rand(len(totals), 1)) * totals[:, -1:])
    else:
        chosen = torch.multinomial(shares, 1)
    return torch.zeros_like(logits).scatter_(1, chosen, 1.0)

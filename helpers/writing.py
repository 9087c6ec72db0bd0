"""Sample continuations from a model: for replay, for calibration's guards and for reports."""

from collections.abc import Sequence
from functools import partial

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig

from helpers.errors import VocabError
from helpers.models import Model
from helpers.products import fast_inference


def continue_ids(
    model: Model,
    end: int | None,
    prompts: Sequence[Sequence[int]],
    count: int,
    *,
    top_k: int = 0,
    banned: Sequence[int] = (),
) -> list[list[int]]:
    """Sample up to `count` ids after each of `prompts`, side by side, through the first `end`.

    The model's own generation settings are overruled, so that models are compared alike.
    """
    pad = partial(pad_sequence, batch_first=True, padding_side="left")
    each = [torch.tensor(prompt, device=model.device) for prompt in prompts]
    ids, mask = pad(each), pad([torch.ones_like(prompt) for prompt in each])
    ruled_out = torch.tensor(list(banned), dtype=torch.long, device=model.device)
    # transformers fills whatever a call leaves unset, such as beams or min_p, from the model's.
    own, model.generation_config = model.generation_config, GenerationConfig()
    try:
        with fast_inference(model):
            rows = model.generate(
                ids,
                attention_mask=mask,
                max_new_tokens=count,
                logits_processor=[lambda _, logits: _choose(logits, top_k, ruled_out)],
                eos_token_id=end,
                pad_token_id=end,
                use_cache=True,
            )[:, ids.shape[1] :].tolist()
    finally:
        model.generation_config = own
    return [row[: row.index(end) + 1] if end in row else row for row in rows]


def _choose(logits: torch.Tensor, top_k: int, banned: torch.Tensor) -> torch.Tensor:
    """Draw one id a row, and return scores in which it is the highest."""
    logits = logits.index_fill(1, banned, -torch.inf)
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

"""Generate text by sampling from a model."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig, PreTrainedModel, PreTrainedTokenizerBase

from helpers.errors import VocabError, first_line
from helpers.model.layers import context_length
from helpers.model.onednn import fast_inference
from helpers.model.seeding import seeded
from helpers.tokens.encoding import chat_prompt, encode, start_ids

_TOP_K = 20


class Generated(NamedTuple):
    text: str
    tokens: int
    ended: bool  # whether the model stopped by itself


def generate(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    prompt: str,
    tokens: int = 32,
    *,
    seed: int = 0,
) -> str:
    """Continue a prompt, by top-k sampling from the 20 likeliest tokens at each step.

    Args:
        model: A causal language model. Its own generation settings are ignored, so that different
            models are sampled alike.
        tokenizer: That model's tokenizer.
        prompt: The text to continue, to which no chat template is applied.
        tokens: The largest number of tokens to generate. Generation also stops at EOS.
        seed: Chooses the sample. The caller's random generators are left as they were.

    Returns:
        The generated text, without the prompt and without special tokens.
    """
    return generate_batch(model, tokenizer, [prompt], tokens, seed)[0].text


def generate_batch(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    prompts: Sequence[str],
    tokens: int,
    seed: int = 0,
    *,
    chat: bool = False,
) -> list[Generated]:
    """`generate` for a batch. With `chat`, each prompt is a user's turn, and decoding is greedy."""
    start = start_ids(tokenizer)
    room = max(1, context_length(model, 1024) - tokens - len(start))
    given = [[*start, *ids[-room:]] for ids in encode(tokenizer, prompts)]
    ends = [tokenizer.eos_token_id]
    if chat:
        turns = [chat_prompt(tokenizer, prompt)[-room:] for prompt in prompts]
        given = [turn or plain for turn, plain in zip(turns, given, strict=True)]
        ends += np.ravel(model.generation_config.eos_token_id).tolist()
    ends = [id_ for id_ in ends if id_ is not None]
    with seeded(seed):
        generated = generate_ids(model, ends, given, tokens, top_k=1 if chat else _TOP_K)
    # Decoding the new ids alone would lose a leading space in SentencePiece.
    decode = partial(tokenizer.decode, skip_special_tokens=True)
    return [
        Generated(str(decode(ids + more))[len(decode(ids)) :], len(more), more[-1] in ends)
        for ids, more in zip(given, generated, strict=True)
    ]


def generate_ids(
    model: PreTrainedModel,
    eos_id: int | Sequence[int] | None,
    prompts: Sequence[Sequence[int]],
    count: int,
    *,
    top_k: int = 0,
    banned: Sequence[int] = (),
) -> list[list[int]]:
    """Sample up to `count` ids after each prompt, in one batch, up to and including an EOS.

    `top_k=0` samples from the whole distribution, and the ids in `banned` are never chosen.
    """
    ends = [eos_id] if isinstance(eos_id, int) else list(eos_id or ())
    pad = partial(pad_sequence, batch_first=True, padding_side="left")
    each = [torch.tensor(prompt, device=model.device) for prompt in prompts]
    ids, mask = pad(each), pad([torch.ones_like(prompt) for prompt in each])
    sampling: dict[str, Any] = {"do_sample": True, "top_k": top_k}
    processors = [_require_finite]
    if not top_k and model.device.type == "cpu":  # as for replay, where the batches are large
        sampling, processors = {"do_sample": False}, [*processors, _draw]
    # transformers fills whatever a call leaves unset, such as beams or min_p, from the model's.
    own, model.generation_config = model.generation_config, GenerationConfig()
    try:
        with fast_inference(model):
            output = model.generate(  # type: ignore[operator]
                ids,
                attention_mask=mask,
                max_new_tokens=count,
                suppress_tokens=list(banned) or None,
                logits_processor=processors,
                eos_token_id=ends or None,
                pad_token_id=next(iter(ends), None),
                use_cache=True,
                **sampling,
            )
    except (RuntimeError, ValueError, IndexError, AttributeError) as error:
        cause = first_line(error)
        raise VocabError(f"transformers cannot generate with this model: {cause}") from error
    finally:
        model.generation_config = own
    rows = cast(Tensor, output)[:, ids.shape[1] :].tolist()
    return [row[: next((n for n, id_ in enumerate(row, 1) if id_ in ends), None)] for row in rows]


def _draw(_: Tensor, logits: Tensor) -> Tensor:
    """Sample a token for each row, and rule out all others, so that greedy decoding takes it.

    This needs one random number for each row. `torch.multinomial`, which transformers calls, needs
    one for each token of the vocabulary, and a CPU makes them one at a time.
    """
    cumulative = logits.softmax(1).cumsum(1)
    # A point is above 0, so the first sum to reach it never belongs to a token of probability 0.
    points = (1 - torch.rand(len(logits), 1)) * cumulative[:, -1:]
    return torch.full_like(logits, -torch.inf).scatter_(
        1, torch.searchsorted(cumulative, points), 0
    )


def _require_finite(_: Tensor, logits: Tensor) -> Tensor:
    if not logits.amax(1).isfinite().all():
        raise VocabError("The model's logits are not finite; `vocabx audit` may find the cause.")
    return logits

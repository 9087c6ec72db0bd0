"""Replay text for a model whose pretraining data is not at hand: the model's own samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from helpers.conversations import Conversation, rendered
from helpers.models import Model, context_length
from helpers.tokens.encoding import encode, start_id
from helpers.writing import continue_ids

MAX_TOKENS = 2_000_000


def sampled_replay(
    model: Model,
    tokenizer: Any,
    new_ids: Sequence[int],
    tokens: int,
    length: int,
    *,
    seed: int = 0,
    progress: bool = False,
) -> np.ndarray:
    """About `tokens` ids of documents that the model writes with its new tokens ruled out.

    Before training that is exactly the base model. The text is encoded afresh, so that it is cut
    as the grown tokenizer will cut the original language.
    """
    rows = len(model.get_output_embeddings().weight)
    banned = [*new_ids, *range(len(tokenizer), rows)]
    openings, wanted = _openings(tokenizer), min(tokens, MAX_TOKENS)
    # A chat model's EOS may end only a turn, and the turns that follow are what must be kept.
    end = None if tokenizer.chat_template else tokenizer.eos_token_id
    ids: list[int] = []
    torch.manual_seed(seed)
    with tqdm(total=wanted, desc="sampling replay", unit="token", disable=not progress) as bar:
        for number, opening in enumerate(openings, 1):
            count = max(1, context_length(model, len(opening) + length - 1) - len(opening))
            while (missing := wanted * number // len(openings) - len(ids)) > 0:
                prompts = torch.tensor([opening] * min(64, missing // (len(opening) + count) + 1))
                for row in continue_ids(model, end, prompts, count, banned=banned):
                    text = tokenizer.decode(row, clean_up_tokenization_spaces=False)
                    ids += [*opening, *tokenizer.encode(text, add_special_tokens=False)]
                bar.update(min(len(ids), wanted) - bar.n)
    return np.array(ids, np.int32)


def _openings(tokenizer: Any) -> list[list[int]]:
    """An empty document; and for a chat model, its template up to the user's first word, from
    where it writes both sides of a conversation."""
    chat = rendered(Conversation.of([{"role": "user", "content": "\0"}], "replay"), tokenizer)
    (turn,) = encode(tokenizer, [chat.partition("\0")[0].rstrip(" ")])
    return [[start_id(tokenizer)], *([turn] if turn else [])]

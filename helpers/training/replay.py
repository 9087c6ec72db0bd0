"""Replay text for a model whose pretraining data is not at hand: the model's own samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from helpers.models import Model, context_length
from helpers.tokens.encoding import chat_opening, start_id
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
    openings = [each for each in ([start_id(tokenizer)], chat_opening(tokenizer)) if each]
    wanted = min(tokens, MAX_TOKENS)
    # A chat model's EOS may end only a turn, and the turns that follow are what must be kept.
    end = None if tokenizer.chat_template else tokenizer.eos_token_id
    ids: list[int] = []
    torch.manual_seed(seed)
    with tqdm(total=wanted, desc="sampling replay", unit="token", disable=not progress) as bar:
        for number, opening in enumerate(openings, 1):
            count = max(1, context_length(model, len(opening) + length - 1) - len(opening))
            goal = wanted * number // len(openings)
            while (missing := goal - len(ids)) > 0:
                # Some rows end early, and a few spare ones cost less than another round.
                batch = [opening] * min(64, missing // (len(opening) + count) + 5)
                for row in continue_ids(model, end, batch, count, banned=banned):
                    if len(ids) < goal:
                        text = tokenizer.decode(row, clean_up_tokenization_spaces=False)
                        ids += [*opening, *tokenizer.encode(text, add_special_tokens=False)]
                bar.update(min(len(ids), wanted) - bar.n)
    return np.array(ids, np.int32)

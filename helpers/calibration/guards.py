"""States from the model's own writing, wherever no new token could have come next.

Without them, nothing would hold the new logits down outside the corpus's language.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from helpers.calibration.reader import Reader
from helpers.tokens.encoding import chat_opening
from helpers.tokens.layout import Layout
from helpers.writing import continue_ids

_SAMPLES = 32
_DOCUMENT, _CHAT = 33, 48  # tokens to write; a chat must get past the user's turn
_MARGIN = 4.0  # nats by which a guard's old logits are understated, to cover text unlike the guards


def guard_states(reader: Reader, layout: Layout, tokenizer: Any) -> tuple[Tensor, Tensor]:
    """The states, [N, d], and their old tokens' log-sum-exp. `tokenizer` is the old one."""
    parts = [_written(reader, layout, [reader.start], _DOCUMENT, tokenizer.eos_token_id)]
    if opening := chat_opening(tokenizer):
        parts.append(_written(reader, layout, opening, _CHAT, None))
    states, totals = map(torch.cat, zip(*parts, strict=True))
    return states, totals - _MARGIN


def _written(
    reader: Reader, layout: Layout, opening: list[int], count: int, end: int | None
) -> tuple[Tensor, Tensor]:
    padding = range(layout.old_size, len(reader.head.weight))
    rows = continue_ids(reader.model, end, [opening] * _SAMPLES, count, banned=padding)
    given = opening[opening[0] == reader.start :]  # the reader puts the start token first itself
    ids = np.array([given + row + [-1] * (count - len(row)) for row in rows])
    states, totals = reader.last_states(ids[:, :-1].clip(0))
    clear = ~np.isin(ids[:, 1:], [-1, *(each[0] for each in layout.pieces if each)])
    clear[1:, : len(given)] = False  # every row has the same opening
    kept = torch.from_numpy(clear.ravel())
    return states[kept], totals[kept]

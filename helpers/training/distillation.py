"""Self-distillation: train replay on the starting model's distribution, not on one next token.

A sampled token is a noisy label. Its gradient moves even a model that has forgotten nothing, and a
chat model's replies drift. The cross-entropy with the whole distribution has the gradient of the KL
divergence, which is zero until the model changes. A few evenly spread draws from the distribution
come close to that, and need neither a second model in memory nor a stored row of logits.
"""

from collections.abc import Sequence

import numpy as np
import torch
from tqdm import tqdm
from transformers import PreTrainedModel

from helpers.model.layers import lm_head, tokens_per_batch
from helpers.model.onednn import fast_inference
from helpers.tokens.packing import TokenIds
from helpers.training.batches import Mixture

DRAWS = 32


def soft_labels(
    model: PreTrainedModel,
    text: np.ndarray,
    length: int,
    new_ids: Sequence[int],
    seed: int = 0,
    progress: bool = False,
) -> TokenIds:
    """[sequences, length, DRAWS] ids that the model predicts at each position of `text`.

    No new token is drawn, as the base model had none. Where the text has one, that is the label.
    """
    data = Mixture(text, None, 0, -(-len(text) // length), length)
    labels = np.zeros((len(data), length, DRAWS), np.int32)
    new = torch.tensor(new_ids, dtype=torch.long, device=model.device)
    size = max(1, tokens_per_batch(len(lm_head(model).weight)) // length)
    batches, generator = torch.arange(len(data)).split(size), torch.Generator().manual_seed(seed)
    model.eval()
    with fast_inference(model):
        for batch in tqdm(batches, desc="labelling replay", disable=not progress):
            ids = torch.stack([data[n]["input_ids"] for n in batch.tolist()]).to(model.device)
            logits = model(input_ids=ids[:, :-1], use_cache=False).logits.float()
            drawn = _draw(logits.index_fill_(2, new, -torch.inf).softmax(2), generator)
            true = ids[:, 1:, None]
            drawn = torch.where(torch.isin(true, new), true, drawn)
            labels[data.start[batch.numpy()] // length, 1:] = drawn.cpu().numpy()
    return labels


def _draw(probabilities: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Systematic sampling: each id is drawn `DRAWS` times its probability, rounded up or down."""
    cumulative = probabilities.cumsum_(-1)
    offset = 1 - torch.rand(*cumulative.shape[:-1], 1, generator=generator)  # above 0, and up to 1
    quantiles = ((torch.arange(DRAWS) + offset) / DRAWS).to(cumulative.device)
    return torch.searchsorted(cumulative, quantiles * cumulative[..., -1:])

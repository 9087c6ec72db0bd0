"""The next-token loss, without the logits of a whole batch wherever that is possible.

The plain loss builds logits for the whole vocabulary, a softmax and their gradients: three
[tokens, V] tensors. Frozen rows enter the loss only through their log-sum-exp, whose gradient
for a hidden state is their probability-weighted mean. One pass over blocks of rows gives both,
as flash attention does over keys, and no [tokens, V] tensor ever exists.

When the whole LM head trains, torch's `linear_cross_entropy` takes a few tokens at a time instead.
"""

from typing import Any, cast

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from helpers.model.layers import lm_head
from helpers.training.batches import IGNORED
from helpers.training.sharding import own_shard
from helpers.training.trainable_tokens import TrainableTokens

_BLOCK_LOGITS = {"cpu": 1 << 21}  # fits a CPU's cache; an accelerator gets larger blocks
_CHUNK_TOKENS = 256  # each chunk reads the whole LM head, so much smaller ones are slow


def block_logits(device: torch.device) -> int:
    return _BLOCK_LOGITS.get(device.type, 1 << 26)


class ModelWithLoss(nn.Module):
    """What the Trainer sees: ids in, loss out, and a state dict of the trainable parameters."""

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__()
        self.model = model
        has_new_rows, weight = hasattr(model, "new_rows"), lm_head(model).weight
        self.skips_old_logits = has_new_rows and _head_is_plain(model)
        # A sharded matrix is no Parameter, and is whole only inside the model's own forward pass.
        cpu_fp32 = type(weight) is nn.Parameter and weight.is_cpu and weight.element_size() == 4
        self.chunks_logits = not has_new_rows and cpu_fp32 and _head_is_plain(model)
        # Listed now, since FSDP swaps a module's parameters for whole ones while it runs.
        self.trainable = {name: p for name, p in self.named_parameters() if p.requires_grad}

    def forward(
        self, input_ids: Tensor, labels: Tensor, targets: Tensor | None = None
    ) -> dict[str, Tensor]:
        """With [batch, length, K] `targets`, a position's loss is the mean over its K targets."""
        scored = labels[:, 1:] != IGNORED
        # Chunks are used for one target at each position, in fp32 on a CPU, where they were timed.
        chunked = self.chunks_logits and targets is None and not torch.is_autocast_enabled("cpu")
        targets = (labels[..., None].clamp(min=0) if targets is None else targets).roll(-1, 1)
        if self.skips_old_logits or chunked:
            hidden = self.model.base_model(input_ids=input_ids, use_cache=False)[0]
            given = hidden[:, :-1][scored], targets[:, :-1][scored], lm_head(self.model)
            if chunked:
                loss = _chunked_loss(*given)
            else:
                loss = _loss(*given, cast(TrainableTokens, self.model.new_rows))
        elif _has_router_loss(self.model):  # which the model adds only to its loss on the labels
            loss = self.model(input_ids=input_ids, labels=labels, use_cache=False).loss
        else:  # not the model's own loss, since some architectures do not shift the labels
            logits = self.model(input_ids=input_ids, use_cache=False).logits
            losses = _cross_entropy(logits.flatten(0, 1), targets.flatten(0, 1))
            loss = losses.view_as(labels)[:, :-1][scored].mean()
        # Every label then weighs the same, however a step is split among passes and processes.
        return {"loss": loss * scored.float().mean()}

    def state_dict(self, *_: Any, **__: Any) -> dict[str, Tensor]:  # type: ignore[override]
        return {name: own_shard(p.detach()) for name, p in self.trainable.items()}

    def load_state_dict(self, state_dict: Any, *_: Any, **__: Any) -> Any:
        for name, tensor in self.state_dict().items():
            tensor.copy_(state_dict[name])
        return nn.modules.module._IncompatibleKeys([], [])


def _cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Each row's loss, for [N, V] logits. A few go at a time, so their fp32 copies are small."""
    rows = max(1, block_logits(logits.device) // logits.shape[1])
    parts = zip(logits.split(rows), targets.split(rows), strict=True)
    return -torch.cat([z.float().log_softmax(1).gather(1, y).mean(1) for z, y in parts])


def _chunked_loss(hidden: Tensor, targets: Tensor, head: nn.Linear) -> Tensor:
    """`hidden` is [N, d] and `targets` is [N, 1]."""
    options = nn.LinearCrossEntropyOptions(batch_chunk_size=_CHUNK_TOKENS, chunking_method=None)
    return nn.functional.linear_cross_entropy(
        hidden, head.weight, targets[:, 0], linear_bias=head.bias, options=options
    )


def _loss(hidden: Tensor, targets: Tensor, head: nn.Linear, rows: TrainableTokens) -> Tensor:
    """`hidden` is [N, d] and `targets` is [N, K]."""
    new = nn.functional.linear(hidden.float(), rows.head, rows.bias).float()
    old = _FrozenLogSumExp.apply(hidden, head.weight, head.bias, rows.slot >= 0)
    slot = rows.slot[targets]
    is_old = slot < 0
    target = (new.gather(1, slot.clamp(min=0)) * ~is_old).sum(1)
    # The old targets' logits add up to one dot product, with the sum of their rows.
    summed = nn.functional.embedding_bag(
        targets, head.weight, mode="sum", per_sample_weights=is_old.to(head.weight.dtype)
    )
    target = target + (hidden.float() * summed.float()).sum(1)
    if head.bias is not None:
        target = target + (head.bias[targets].float() * is_old).sum(1)
    return (torch.logaddexp(old, new.logsumexp(-1)) - target / targets.shape[1]).mean()


class _FrozenLogSumExp(torch.autograd.Function):
    """log sum exp(hidden @ weight.T + bias) over the rows that are not `skipped`."""

    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor | None, skipped: Tensor
    ) -> Tensor:
        states = hidden.to(weight.dtype)
        peak = torch.full((len(hidden), 1), -torch.inf, device=hidden.device)
        total = torch.zeros_like(peak)
        mean = torch.zeros_like(hidden, dtype=torch.float32)
        size = max(256, block_logits(hidden.device) // len(hidden))
        for ids in (~skipped).nonzero()[:, 0].split(size):
            first, last = int(ids[0]), int(ids[-1])
            chosen = slice(first, last + 1) if last - first + 1 == len(ids) else ids
            block = weight[chosen]
            logits = nn.functional.linear(states, block, None if bias is None else bias[chosen])
            logits = logits.float()
            higher = torch.maximum(peak, logits.amax(-1, keepdim=True))
            rescale, peak = (peak - higher).exp(), higher
            # The floor keeps denormal numbers, which are very slow, out of the matmul.
            weights = logits.sub_(peak).clamp_(min=-60).exp_()
            total = total * rescale + weights.sum(-1, keepdim=True)
            mean.mul_(rescale).add_(weights.to(block.dtype) @ block)
        ctx.save_for_backward((mean / total).to(hidden.dtype))
        return (peak + total.log())[:, 0]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (mean,) = ctx.saved_tensors
        return gradients[0][:, None].to(mean.dtype) * mean, None, None, None


def _has_router_loss(model: PreTrainedModel) -> bool:
    """Whether a mixture of experts adds its load-balancing term to the loss."""
    return bool(getattr(model.config.get_text_config(), "output_router_logits", False))


@torch.no_grad()
def _head_is_plain(model: PreTrainedModel) -> bool:
    """Whether the loss is exactly that of head(last hidden state): no scale, cap or extra term."""
    if _has_router_loss(model) or type(lm_head(model)) is not nn.Linear:
        return False
    seen: list[Tensor] = []

    def replace(_: nn.Module, args: tuple[Tensor, ...], logits: Tensor) -> Tensor:
        seen.append(args[0])
        return torch.full_like(logits, 64.0)

    ids = torch.arange(2, device=model.device)[None]
    model.eval()
    with lm_head(model).register_forward_hook(replace):
        untouched = bool((model(input_ids=ids, use_cache=False).logits == 64.0).all())
    hidden = model.base_model(input_ids=ids, use_cache=False)[0]
    return untouched and len(seen) == 1 and torch.equal(seen[0], hidden)

"""Run the unexpanded model on text that has new tokens, only as deep as is needed."""

import math
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from helpers.models import Model
from helpers.products import fast_inference


class _Enough(Exception):
    """Ends a forward pass early."""


class Reader:
    """Reads windows of slots (see `Stream`), each after the `start` token. It changes nothing."""

    def __init__(self, model: Model, old_size: int, start: int) -> None:
        self.model, self.old_size, self.start = model, old_size, start
        self.table, self.head = model.get_input_embeddings(), model.get_output_embeddings()
        config = model.config.get_text_config()
        stacks = [m for m in model.get_decoder().modules() if isinstance(m, nn.ModuleList)]
        # The first quarter of the layers; or, if they are not in one list, all of them as one.
        depth = getattr(config, "num_hidden_layers", None)
        layers = next((list(s) for s in stacks if len(s) == depth), [model.get_decoder()])
        self.layers = layers[: max(2, round(len(layers) / 4))]
        self.cap: float | None = getattr(config, "final_logit_softcapping", None)
        # Some models scale what they look up (Gemma), or their logits (Cohere, Granite).
        ids = torch.arange(min(old_size, 64), device=model.device)
        with (
            torch.no_grad(),
            self.head.register_forward_hook(lambda _, __, logits: torch.ones_like(logits)),
        ):
            looked_up, stored = self.table(ids).float(), self.table.weight[ids].float()
            self.input_scale = float(looked_up.norm() / stored.norm())
            self.logit_scale = float(model(ids[None, :1], use_cache=False).logits.flatten()[0])
        if self.cap:
            self.logit_scale = self.cap * math.atanh(self.logit_scale / self.cap)

    def early_states(self, slots: np.ndarray, rows: Tensor | None = None) -> Tensor:
        """The first layers' outputs, [layers, N, 1 + T, d]. `rows` has one row a new slot."""
        states: list[Tensor] = []

        def keep(_: nn.Module, __: Any, output: Any) -> None:
            states.append(output if isinstance(output, Tensor) else output[0])
            if len(states) == len(self.layers):
                raise _Enough

        self._run(slots, rows, [layer.register_forward_hook(keep) for layer in self.layers])
        return torch.stack(states).float()

    def last_states(self, slots: np.ndarray, rows: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """What the head reads, [N * T, d], and the log-sum-exp of the old tokens' logits."""
        seen: list[Tensor] = []

        def keep(_: nn.Module, args: tuple[Tensor, ...]) -> None:
            seen.append(args[0][:, 1:].flatten(0, 1))
            raise _Enough

        with fast_inference(self.model):
            self._run(slots, rows, [self.head.register_forward_pre_hook(keep)])
            totals = [self.finish(self.head(h).float()).logsumexp(-1) for h in seen[0].split(256)]
        return seen[0].float(), torch.cat(totals)

    def finish(self, logits: Tensor) -> Tensor:
        """What the model does to its head's output, in place."""
        if self.logit_scale != 1:
            logits.mul_(self.logit_scale)
        return logits.div_(self.cap).tanh_().mul_(self.cap) if self.cap else logits

    def _run(self, slots: np.ndarray, rows: Tensor | None, hooks: list[Any]) -> None:
        ids = nn.functional.pad(torch.from_numpy(slots), (1, 0), value=self.start)
        ids = ids.to(self.model.device)
        new = ids >= self.old_size

        def put_rows(_: nn.Module, __: Any, output: Tensor) -> Tensor:
            if rows is None:
                return output
            return output.index_put((new,), (rows * self.input_scale).to(output.dtype))

        with ExitStack() as undo, suppress(_Enough):
            for hook in (*hooks, self.table.register_forward_hook(put_rows)):
                undo.enter_context(hook)
            ids = ids.masked_fill(new, self.start)
            self.model(ids, attention_mask=torch.ones_like(ids), use_cache=False)

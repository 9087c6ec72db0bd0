"""Faster matrix products for a frozen model on an x86 processor.

PyTorch gives fp32 products to MKL, which is several times slower than memory allows when there are
only a few rows, as in writing. oneDNN, which PyTorch also ships, is about twice as fast there
(docs/benchmarks.md).
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from helpers.models import Model, scale_of

AVAILABLE = (
    torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()
)


@contextmanager
def fast_inference(model: Model) -> Iterator[None]:
    """No gradients; and where it pays, linear layers run in oneDNN. Only rounding differs."""
    pays = AVAILABLE and scale_of(model) == "cpu" and not torch.is_autocast_enabled("cpu")
    with torch.no_grad(), ExitStack() as undo:
        for layer in model.modules() if pays else ():
            if _is_plain(layer):
                layer.forward = partial(_linear, layer)
                undo.callback(delattr, layer, "forward")
        yield


def _is_plain(layer: Any) -> bool:
    """A linear layer in fp32 that nothing has quantised, offloaded or already taken over."""
    if type(layer) not in (nn.Linear, Conv1D) or "forward" in vars(layer):
        return False
    return type(layer.weight) is nn.Parameter and layer.weight.dtype == torch.float32


def _linear(layer: Any, inputs: Tensor) -> Tensor:
    weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight  # GPT-2 stores [in, out]
    # The operator that torch.compile emits for a linear layer on a processor.
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, layer.bias, "none", [], "")

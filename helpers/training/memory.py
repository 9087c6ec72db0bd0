"""Estimate each step's peak memory from the model's shapes, before any weights are loaded.

Weights, gradients and optimizer state are counted exactly. Activations are counted as a Llama
layer saves them, in proportion to the widths of this model's own matrices.
"""

import torch
from transformers import AutoConfig

from helpers.checkpoint.reader import Checkpoint
from helpers.checkpoint.skeleton import skeleton
from helpers.errors import VocabError, first_line
from helpers.model.device import DTYPES, Hardware, training_precision, weights_dtype
from helpers.model.layers import (
    is_tied,
    language_parameters,
    lm_head,
    tokens_per_batch,
    vocabulary_parameters,
)
from helpers.model.loading import model_class
from helpers.training import distributed
from helpers.training.loss import block_logits
from helpers.training.stages import Batches, Stage

_PROCESS = 1.3e9  # Python, torch, transformers and the text, which on a CPU share the memory
_SCALED_LOGITS = ("final_logit_softcapping", "logit_scale", "logits_scaling")


def has_room_for_two(model_bytes: float, memory: float) -> bool:
    return 2.5 * model_bytes < memory


class Footprint:
    """The bytes that one process needs on its device, for `source` with `added` more tokens.

    `new_tokens` of the tokens, those added included, train in embedding warm-up.
    """

    def __init__(
        self,
        source: Checkpoint,
        hardware: Hardware,
        new_tokens: int,
        added: int = 0,
        untie: bool = False,
    ) -> None:
        self.device, self.new_tokens = hardware.torch_device, new_tokens
        try:
            config = AutoConfig.from_pretrained(source.folder, trust_remote_code=False)
            self.config = config.get_text_config()
            self.config.vocab_size += added
            if untie:
                config.tie_word_embeddings = self.config.tie_word_embeddings = False
            self.model = skeleton(model_class(config), config)
        except Exception as error:  # every config class validates in its own way
            cause = first_line(error)
            raise VocabError(f"{source.folder} is not a causal language model: {cause}") from error
        stored = max(source.tensors.values(), key=lambda tensor: tensor.nbytes)
        dtype = weights_dtype(config, self.device, hardware.precision) or config.dtype
        self.model.to(dtype or stored.torch_dtype)
        self.precision = hardware.precision or training_precision(self.model, self.device)

        # Bytes in one weight as it is loaded, and in one activation.
        self.weight, self.value = self.model.dtype.itemsize, DTYPES[self.precision].itemsize
        self.stored = sum(tensor.nbytes for tensor in source.tensors.values())
        self.loaded = self.stored if source.quantized else self.model.num_parameters() * self.weight
        self.fixed = _PROCESS if self.device.type == "cpu" else 0
        self.rows, self.hidden = lm_head(self.model).weight.shape
        self.layers = getattr(self.config, "num_hidden_layers", None) or 1
        language, vocabulary = language_parameters(self.model), vocabulary_parameters(self.model)
        self.language, self.vocabulary = (
            sum(map(torch.numel, each)) for each in (language, vocabulary)
        )
        # Inputs plus outputs, over the linear layers, and over the experts that a token visits.
        self.linear = sum(sum(p.shape) for p in language - vocabulary if p.ndim == 2)
        experts = sum(sum(p.shape[1:]) for p in language - vocabulary if p.ndim == 3)
        self.width = self.linear + experts * (self._largest("num_experts_per_tok") or 1)

    def _largest(self, setting: str) -> int:
        """A size that may differ between layers, as Gemma 4's `head_dim` does, or 0 if unset."""
        varies = getattr(self.config, "is_heterogeneous", False)
        layers = self.config.per_layer_config if varies else [self.config]
        return max(getattr(layer, setting, None) or 0 for layer in layers)

    def trainable(self, stage: Stage) -> int:
        """The number of parameters that `stage` trains."""
        rows = self.new_tokens * self.vocabulary // self.rows
        return {
            "new_rows": rows,
            "embeddings": self.vocabulary,
            "lora": rows + stage.lora_rank * self.linear,
            "everything": self.language,
        }[stage.trains]

    def training(self, stage: Stage, batches: Batches) -> float:
        """The peak in `stage`, whose parameters take 4 bytes, their gradients 4, and Adam 8."""
        micro, accumulation = batches.split(distributed.world_size())
        tokens, trained = micro * batches.length, self.trainable(stage)
        whole = stage.trains in ("embeddings", "everything")
        frozen = self.loaded - whole * trained * self.weight
        saved = self._activations(stage, tokens, batches.recompute)
        logits = self._logits(tokens, whole)
        if batches.shard and stage.trains == "everything":
            # The embeddings and two layers are gathered, and their gradients wait to be reduced.
            gathered = self.vocabulary + 2 * (trained - self.vocabulary) / self.layers
            share = trained / distributed.world_size()
            step = frozen + 16 * share + (2 * self.value + 4) * gathered + saved + logits
            return self.fixed + max(step, self.loaded + 4 * share)

        # Mixed precision keeps a 16-bit copy of each fp32 matrix from the forward pass on.
        fp32 = self.language if self.weight == 4 and not batches.recompute else trained
        forward = saved + logits + (self.value == 2) * 2 * fp32
        # A matrix's gradient is whole before it is added to, or cast to, the one that is kept.
        backward = 4 * self.rows * self.hidden * whole * (1 + is_tied(self.model))
        gradients = 4 * trained
        buckets = gradients * (distributed.world_size() > 1)  # DistributedDataParallel's copy
        peak = max(forward + gradients * (accumulation > 1), gradients + backward)
        return self.fixed + frozen + 12 * trained + buckets + peak

    def calibration(self) -> float:
        """The cached hidden states, the optimizers' copies of the new rows, and the whitening."""
        vectors = (1 << 16) * (self.device.type != "cpu") + 12 * self.new_tokens + 14 * self.hidden
        negatives = 3 * 256 * self.rows * 4 + 1536 * 4 * self.width / self.layers
        return (
            max(self._loading(), self.loaded + 4 * vectors * self.hidden + negatives) + self.fixed
        )

    def sampling(self, batch: float, length: int) -> float:
        """Generation's key-value cache, and a few copies of one position's logits."""
        heads = self._largest("num_attention_heads") or 1
        groups = self._largest("num_key_value_heads") or heads
        size = self._largest("head_dim") or self.hidden // heads
        cache = 2 * (self.layers + 2) * groups * size * length * self.weight
        return max(self._loading(), self.loaded + batch * (cache + 24 * self.rows)) + self.fixed

    def evaluation(self, memory: float) -> float:
        """Both models are held, to time them in turn, if there is room."""
        models = 2 if has_room_for_two(self.loaded, memory) else 1
        tokens = tokens_per_batch(self.rows)
        scoring = tokens * self.weight * (self.rows + self.width / self.layers)
        return self.fixed + models * self.loaded + max(scoring, self._loading() - self.loaded)

    def _loading(self) -> float:
        """On a CPU, the file's pages are mapped while they are converted to another dtype."""
        return self.loaded + self.stored * (self.device.type == "cpu" and self.loaded > self.stored)

    def _activations(self, stage: Stage, tokens: int, recompute: bool) -> float:
        """A layer that trains also saves the inputs of its matrices, and more of its norms'."""
        share, norms = {"everything": (1.1, 16), "lora": (1.1, 8)}.get(stage.trains, (0.65, 8))
        every_layer = share * self.width * self.value + norms * self.hidden * self.layers
        if recompute:  # only each layer's input is kept, and one layer is run again at a time
            return tokens * (4 * self.hidden * self.layers + 2 * every_layer / self.layers)
        return tokens * every_layer

    def _logits(self, tokens: int, whole: bool) -> float:
        """The logits and their fp32 log-softmax, unless the loss can skip the old rows.

        A CPU needs less where the loss works in chunks, which self-distillation rules out later.
        """
        scaled = any(getattr(self.config, key, None) not in (None, 1) for key in _SCALED_LOGITS)
        block = 8 * min(block_logits(self.device), tokens * self.rows)
        if whole or scaled or not self.new_tokens:
            return block + (4 + self.value * (1 + scaled)) * tokens * self.rows
        return block + 16 * tokens * self.new_tokens

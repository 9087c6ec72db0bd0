"""A checkpoint's architecture in llama.cpp's terms: its settings, and its tensors' names."""

from pathlib import Path
from typing import Any, NamedTuple

import gguf
import torch
from transformers import AutoConfig
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from helpers.checkpoint.reader import Checkpoint
from helpers.checkpoint.tensors import FLOATS, StoredTensor, same_values
from helpers.errors import VocabError, first_line

EMBEDDINGS, HEAD = "token_embd.weight", "output.weight"
_ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "mistral": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
}
_ROPE_SETTINGS = {"rope_type", "type", "rope_theta", "factor", "original_max_position_embeddings"}


class GgufTensor(NamedTuple):
    """`head_size` is set if each attention head's rows must be put in llama.cpp's order."""

    stored: StoredTensor
    head_size: int | None = None


class Architecture:
    """What llama.cpp needs to know of `source`. A model that it would run wrongly is refused."""

    def __init__(self, source: Checkpoint) -> None:
        self.source, kind = source, source.config.get("model_type")
        if source.native or source.quantized:
            form = "in Mistral's own format" if source.native else "quantized"
            raise VocabError(
                f"{source.folder} is {form}; export an unquantized Hugging Face checkpoint."
            )
        if kind not in _ARCHITECTURES:
            raise self._refusal(f"its type is {kind}, not one of {', '.join(_ARCHITECTURES)}")
        try:
            self.config: Any = AutoConfig.from_pretrained(source.folder, trust_remote_code=False)
        except Exception as error:  # each config class checks its values in its own way
            raise VocabError(f"{source.folder}: bad config.json ({first_line(error)}).") from error
        self.kind = _ARCHITECTURES[kind]
        self.name = gguf.MODEL_ARCH_NAMES[self.kind]
        usual = self.config.hidden_size // self.config.num_attention_heads
        self.head_size: int = getattr(self.config, "head_dim", None) or usual
        self.rope = self.config.rope_parameters
        self._require_equal_arithmetic()
        self.tensors = self._stored_tensors() | self._rope_tensors()

    def describe(self, writer: gguf.GGUFWriter) -> None:
        config = self.config
        # llama.cpp gives these architectures no sliding window. Inside one, that changes nothing.
        window = getattr(config, "sliding_window", None) or config.max_position_embeddings
        writer.add_context_length(min(window, config.max_position_embeddings))
        writer.add_vocab_size(config.vocab_size)
        writer.add_block_count(config.num_hidden_layers)
        writer.add_embedding_length(config.hidden_size)
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count(config.num_attention_heads)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_key_length(self.head_size)
        writer.add_value_length(self.head_size)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_rope_dimension_count(self.head_size)
        writer.add_rope_freq_base(self.rope["rope_theta"])
        if self.rope["rope_type"] in ("linear", "yarn"):
            writer.add_rope_scaling_type(gguf.RopeScalingType(self.rope["rope_type"]))
            writer.add_rope_scaling_factor(self.rope["factor"])
        if self.rope["rope_type"] == "yarn":
            writer.add_rope_scaling_orig_ctx_len(self.rope["original_max_position_embeddings"])

    def _require_equal_arithmetic(self) -> None:
        is_llama, scaling = self.kind == gguf.MODEL_ARCH.LLAMA, self.rope["rope_type"]
        if self.config.hidden_act not in ("silu", "swish"):
            raise self._refusal(f"its activation is {self.config.hidden_act}, not silu")
        if self.kind == gguf.MODEL_ARCH.QWEN3 and self.config.attention_bias:
            raise self._refusal("it is a Qwen3 with attention biases")
        if scaling not in ("default", "linear", "yarn", *["llama3"] * is_llama):
            raise self._refusal(f"its RoPE scaling is {scaling}")
        if scaling == "yarn" and (unknown := sorted(self.rope.keys() - _ROPE_SETTINGS)):
            raise self._refusal(f"its RoPE scaling sets {unknown[0]}")

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        """Every tensor of the model. Asking its class instead would import 250 MB of code."""
        config, size = self.config, self.head_size
        hidden, wide = config.hidden_size, config.intermediate_size
        queries, keys = size * config.num_attention_heads, size * config.num_key_value_heads
        linear = {f"self_attn.{n}_proj": (keys if n in "kv" else queries, hidden) for n in "qkv"}
        linear |= {"self_attn.o_proj": (hidden, queries), "mlp.down_proj": (hidden, wide)}
        linear |= {"mlp.gate_proj": (wide, hidden), "mlp.up_proj": (wide, hidden)}
        norms = {"input_layernorm": (hidden,), "post_attention_layernorm": (hidden,)}
        if self.kind == gguf.MODEL_ARCH.QWEN3:
            norms |= {"self_attn.q_norm": (size,), "self_attn.k_norm": (size,)}
        layer = {f"{name}.weight": shape for name, shape in (linear | norms).items()}
        layer |= {f"{name}.bias": shape[:1] for name, shape in linear.items() if self._biased(name)}
        shapes = dict.fromkeys(
            ("embed_tokens.weight", "lm_head.weight"), (config.vocab_size, hidden)
        )
        numbers = range(config.num_hidden_layers)
        layers = {f"layers.{n}.{name}": shape for n in numbers for name, shape in layer.items()}
        return shapes | layers | {"norm.weight": (hidden,)}

    def _biased(self, layer: str) -> bool:
        if self.config.model_type == "llama":
            return self.config.mlp_bias if layer.startswith("mlp") else self.config.attention_bias
        return self.config.model_type == "qwen2" and layer.endswith(("q_proj", "k_proj", "v_proj"))

    def _stored_tensors(self) -> dict[str, GgufTensor]:
        source = self.source
        found = {name.removeprefix("model."): each for name, each in source.tensors.items()}
        if self.config.tie_word_embeddings and "lm_head.weight" in found:
            found.setdefault("embed_tokens.weight", found["lm_head.weight"])
        names = gguf.get_tensor_name_map(self.kind, self.config.num_hidden_layers)
        tensors: dict[str, GgufTensor] = {}
        for name, shape in self._shapes().items():
            if name == "lm_head.weight" and self.config.tie_word_embeddings:
                embeddings = tensors[EMBEDDINGS].stored
                if same_values(found.get(name, embeddings), embeddings):
                    continue  # llama.cpp ties a model that has no LM head
            stored = found.get(name)
            if not stored or stored.shape != shape or stored.dtype not in FLOATS:
                raise VocabError(
                    f"{source.folder} has no {name} of the shape that its config.json implies; "
                    "run `vocabx audit` on it."
                )
            rotated = self.kind == gguf.MODEL_ARCH.LLAMA and ("q_proj" in name or "k_proj" in name)
            renamed = str(
                names.get_name(name if "lm_head" in name else f"model.{name}", (".weight", ".bias"))
            )
            tensors[renamed] = GgufTensor(stored, self.head_size if rotated else None)
        return tensors

    def _rope_tensors(self) -> dict[str, GgufTensor]:
        """Llama 3's scaling is stored as the factor by which it slows each frequency."""
        if self.rope["rope_type"] != "llama3":
            return {}
        plain = self.rope["rope_theta"] ** -(torch.arange(0, self.head_size, 2) / self.head_size)
        factors = plain / ROPE_INIT_FUNCTIONS["llama3"](self.config)[0]
        stored = StoredTensor(Path(), "F32", tuple(factors.shape), factors.nbytes, mapped=factors)
        return {"rope_freqs.weight": GgufTensor(stored)}

    def _refusal(self, cause: str) -> VocabError:
        return VocabError(
            f"{self.source.folder} cannot be exported: {cause}. Use llama.cpp's own converter, "
            "convert_hf_to_gguf.py, or serve the model with transformers or vLLM."
        )

"""Load a model into memory, and what training and evaluation both ask of it."""

from typing import Any, Literal

import torch
from transformers import AutoModelForCausalLM

from helpers.errors import VocabError, first_line
from helpers.names import Name, model_folder

Model = Any  # a transformers causal language model


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def scale_of(model: Model) -> Literal["tiny", "cpu", "accelerator"]:
    """How much work a default budget can ask of this model where it is."""
    if model.num_parameters() < 20e6:
        return "tiny"
    return "cpu" if model.device.type == "cpu" else "accelerator"


def computes_in_bf16(model: Model) -> bool:
    """Whether training should multiply in bf16: where the hardware has it, and it saves time."""
    if model.device.type == "cuda":
        return torch.cuda.is_bf16_supported()
    if any(parameter.element_size() == 2 for parameter in model.parameters()):
        return True
    features: dict[str, Any] = dict(getattr(torch.cpu, "get_capabilities", dict)())
    native = features.get("avx512_bf16") or features.get("amx_bf16")
    return scale_of(model) == "cpu" and bool(native)


def load_model(name: Name, *, device: str | torch.device = "cpu") -> Model:
    """The model in evaluation mode: as stored on CUDA, and in fp32 elsewhere.

    Widening loses nothing, and most processors are many times slower in 16 bits.
    """
    folder = model_folder(name)
    dtype = "auto" if torch.device(device).type == "cuda" else torch.float32
    try:
        model, found = AutoModelForCausalLM.from_pretrained(
            folder, dtype=dtype, trust_remote_code=False, output_loading_info=True
        )
    except Exception as error:  # each file format raises its own
        cause = first_line(error)
        raise VocabError(f"{name} does not load as a causal language model: {cause}") from error
    if missing := sorted(found["missing_keys"]):  # transformers would fill these at random
        raise VocabError(f"{name} lacks the tensor {missing[0]}; fetch the checkpoint again.")
    model.loss_type = model.loss_type or "ForCausalLM"  # the default, which GPT-2 warns of using
    return model.to(device).eval()


def context_length(model: Model, limit: int) -> int:
    """`limit`, or the model's own limit on positions if that is lower."""
    own = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    return min(limit, own or limit)

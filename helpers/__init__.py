"""Expand a language model's vocabulary. docs/api.md describes each name.

Names are imported on first use, so that `vocabx --help` does not wait for torch.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "errors": ["VocabError"],
    "sampling": ["sample"],
    "corpus": ["Corpus"],
    "models": ["load_model"],
    "tokens.vocabulary": ["Vocabulary", "load_tokenizer"],
    "tokens.grow": ["grow_tokenizer", "changed_share"],
    "tokens.job": ["write_tokenizer"],
    "tokens.layout": ["Layout"],
    "rows.initializers": ["INITIALIZERS", "NewRows", "OldRows"],
    "checkpoint.memory": ["expand_model"],
    "checkpoint.surgery": ["expand_checkpoint"],
    "checkpoint.mistral": ["extend_mistral"],
    "checkpoint.audit": ["audit"],
    "training.stages": ["Stage", "Batches"],
    "training.plan": ["Plan"],
    "training.batches": ["pack"],
    "training.trainer": ["train_stages"],
    "training.job": ["train_checkpoint"],
    "calibration.initializer": ["Calibrated"],
    "calibration.budget": ["Budget"],
    "evaluation.efficiency": ["count_tokens"],
    "evaluation.likelihood": ["bits_per_byte"],
    "evaluation.generation": ["generate"],
    "evaluation.job": ["evaluate"],
    "pipeline": ["run"],
}
_MODULE = {name: module for module, names in _HOMES.items() for name in names}
__all__ = list(_MODULE)


def __getattr__(name: str) -> Any:
    if name not in _MODULE:
        raise AttributeError(f"module 'helpers' has no attribute '{name}'")
    return getattr(import_module(f"helpers.{_MODULE[name]}"), name)


def __dir__() -> list[str]:
    return __all__

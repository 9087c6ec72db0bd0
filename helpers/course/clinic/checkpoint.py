"""A checkpoint on disk, loaded only as far as it is used."""

import copy
from functools import cached_property
from pathlib import Path

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from helpers.checkpoint.audit.findings import Finding
from helpers.model.loading import load_model
from helpers.steps.audit import audit
from helpers.tokens.loading import load_tokenizer


class SavedCheckpoint:
    """The `model` and `tokenizer` in `folder`, and the `faults` that the audit finds there."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def model(self) -> PreTrainedModel:
        # Loaded weights stay mapped from their file, which Windows could then not replace.
        return copy.deepcopy(load_model(self.folder)).requires_grad_(False)

    @cached_property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        return load_tokenizer(self.folder)

    @cached_property
    def faults(self) -> list[Finding]:
        return [finding for finding in audit(self.folder, "tiny") if finding.level == "fault"]

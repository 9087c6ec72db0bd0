"""What `vocabx train` works out before its first step, which a dry run works out too."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from helpers.checkpoint.reader import Checkpoint
from helpers.checkpoint.record import Expansion
from helpers.data.corpus import Corpus
from helpers.data.subsets import MAX_CORPUS_BYTES, thin
from helpers.files.json_io import read_json, write_json
from helpers.model.device import Hardware, training_precision
from helpers.model.layers import require_embeddings
from helpers.steps.time_budget import TOKENIZED_BYTES_PER_SECOND
from helpers.tokens.packing import TokenIds, pack
from helpers.tokens.vocabulary import Vocabulary
from helpers.training import distributed, resume
from helpers.training.fitting import fit_plan
from helpers.training.memory import Footprint
from helpers.training.plan import Plan

# Only as much of a corpus is tokenized as the plan could train on, with a wide margin.
_BYTES_PER_TOKEN = 32
_TRIAL_STEPS = 10  # a run of so few steps is not worth validating
_FITTED = ("stages", "micro_batch", "recompute", "shard")


@dataclass(frozen=True)
class TrainingInputs:
    corpus: Corpus
    replay: Corpus | None
    plan: Plan
    hardware: Hardware
    seed: int
    calibrated: bool = False

    def starting_from(self, expansion: Expansion | None) -> TrainingInputs:
        """These inputs, knowing whether the new embeddings of `expansion` were fitted to text."""
        return replace(self, calibrated=bool(expansion and expansion.steps))


class TrainingSetup:
    """A loaded model, its stages and its tokenized text. `inputs.plan` fits in memory already."""

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        new_ids: Sequence[int],
        inputs: TrainingInputs,
    ) -> None:
        self.model, self.tokenizer, self.new_ids = model, tokenizer, new_ids
        plan, texts = inputs.plan, [text for text in (inputs.corpus, inputs.replay) if text]
        self.precision = inputs.hardware.precision or training_precision(model)
        stages, self.batches = plan.resolve(model, bool(new_ids))
        self.step_tokens = self.batches.size * self.batches.length
        enough = _BYTES_PER_TOKEN * sum(stage.steps for stage in stages) * self.step_tokens
        if plan.minutes:
            enough = int(TOKENIZED_BYTES_PER_SECOND * 60 * plan.minutes)
        tokenize = partial(pack, tokenizer, mask_prompts=True)
        packed = [
            tokenize(thin(t.without_validation(), max(MAX_CORPUS_BYTES, enough) / t.size.bytes))
            for t in texts
        ]
        _check_ids(model, new_ids, packed)
        self.target, self.original = packed[0], packed[1] if inputs.replay else None
        self.stages, _ = plan.resolve(
            model, bool(new_ids), len(self.target), calibrated=inputs.calibrated
        )
        self.steps = sum(stage.steps for stage in self.stages)
        self.replayed = round(sum(s.steps * s.replay for s in self.stages) * self.step_tokens)
        # A base model keeps its original language without this, but a chat model's replies drift.
        self.distills = bool(tokenizer.chat_template) and not inputs.replay
        validates = not plan.keep_last and self.steps > _TRIAL_STEPS and inputs.corpus.validation
        self.validation = [tokenize(t.validation) for t in texts if validates and t.validation]


def read_expansion(source: Checkpoint) -> Expansion | None:
    if expansion := Expansion.read(source.folder):
        vocabulary = Vocabulary.of(source.folder)
        expansion.require_tokenizer(source.folder, len(vocabulary), vocabulary.digest())
    return expansion


def fit_inputs(
    inputs: TrainingInputs, footprint: Footprint, memory: int, saved: Path | None = None
) -> TrainingInputs:
    """Fit the plan to `memory`. A run that resumes from `saved` keeps the choice that it made."""
    if saved is None:
        return replace(inputs, plan=fit_plan(inputs.plan, footprint, memory, inputs.calibrated))
    asked = repr((inputs.plan, inputs.hardware, distributed.world_size(), footprint.language))
    file = saved / f"plan-{resume.short_hash(asked.encode())}.json"
    if distributed.from_main(file.exists() and resume.has_checkpoints(saved)):
        return replace(inputs, plan=replace(inputs.plan, **read_json(file)))
    plan = fit_plan(inputs.plan, footprint, memory, inputs.calibrated)
    if distributed.is_main():
        saved.mkdir(parents=True, exist_ok=True)
        changed = [key for key in _FITTED if getattr(plan, key) != getattr(inputs.plan, key)]
        write_json(file, {key: getattr(plan, key) for key in changed})
    return replace(inputs, plan=plan)


def describe_fit(asked: Plan, fitted: Plan) -> list[str]:
    """A sentence on what was changed to save memory, if anything was."""
    changes = [
        f"the stages are {' and '.join(map(str, fitted.stages or ()))}"
        * (fitted.stages != asked.stages),
        "full fine-tuning is sharded" * (fitted.shard != asked.shard),
        f"the micro-batch is {fitted.micro_batch}" * (fitted.micro_batch != asked.micro_batch),
        "gradient checkpointing is on" * (fitted.recompute != asked.recompute),
    ]
    return [f"To fit in memory, {', and '.join(filter(None, changes))}."] if any(changes) else []


def _check_ids(model: PreTrainedModel, new_ids: Sequence[int], texts: Sequence[TokenIds]) -> None:
    require_embeddings(model, max(int(max(ids.max(), ~ids.min())) for ids in texts))
    masked_or_not = [*new_ids, *(~id_ for id_ in new_ids)]
    if new_ids and not any(np.isin(ids, masked_or_not).any() for ids in texts):
        warnings.warn(
            f"None of the {len(new_ids):,} new tokens occurs in the training text, so the model "
            "will only learn never to generate them. Check that this is the right corpus.",
            stacklevel=5,
        )

"""Fill in the training settings that the user left open, from the model and the device.

docs/training.md has the measurements behind these defaults.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import torch
from transformers import PreTrainedModel

from helpers.errors import VocabError
from helpers.model.device import compute_tier
from helpers.model.layers import context_length, lm_head
from helpers.training.loggers import require_loggers
from helpers.training.stages import MAX_STEPS, REPLAY_SHARE, Batches, Stage

_BACKBONE_FACTOR = {"embeddings": 1, "everything": 1, "lora": 5}
# Steps, batch size and sequence length.
_DEFAULTS = {"tiny": (300, 16, 128), "cpu": (120, 4, 128), "accelerator": (1000, 16, 512)}
MAX_PASSES, _FEWEST_STEPS = 4, 20
_BRIEF_STEPS, _BRIEF_MINUTES = 120, 15


@dataclass(frozen=True)
class Plan:
    """Training settings, any of which may be left to a default that suits the model and device.

    docs/training.md lists the defaults.

    Args:
        stages: The stages in order. Each is a `Stage`, or one of `"new_rows"`, `"embeddings"`,
            `"lora"` and `"everything"`, which may be followed by any of a `Stage`'s settings, as in
            `"lora:steps=200,body_lr=1e-4"`. The default is embedding warm-up (`"new_rows"`) and
            then full fine-tuning (`"everything"`), or LoRA if that does not fit in memory. On a
            CPU, calibrated embeddings get no warm-up, unless the model is tiny.
        steps: The number of optimizer steps in all stages together. Stages that name none share
            what is left, and `"new_rows"` gets a third as many as any other stage. The default
            makes at most four passes over the corpus.
        replay_share: The share of the sequences, from 0 to 1, that are original-language text.
        batch_size: Sequences per step, over all processes together.
        length: The sequence length, in tokens. It must fit the model's context window.
        micro_batch: The most sequences that a device holds at once. Gradient accumulation makes up
            the rest of the batch. It is lowered if memory is short.
        recompute: Whether to use gradient checkpointing, which trades time for activation memory,
            even if memory is not short.
        keep_last: Whether to end on the last step's weights even if earlier ones did better on the
            validation set.
        minutes: How long the whole call takes, in place of `steps`. It ends sooner if it has made
            four passes over the corpus by then.
        shard: Whether to shard full fine-tuning under `torchrun`, even if memory is not short.
        report_to: The Trainer's loggers that get the losses, such as `["tensorboard"]`.
    """

    stages: Sequence[str | Stage] | None = None
    steps: int | None = None
    replay_share: float = REPLAY_SHARE
    batch_size: int | None = None
    length: int | None = None
    micro_batch: int | None = None
    recompute: bool = False
    keep_last: bool = False
    minutes: float | None = None
    shard: bool = False
    report_to: Sequence[str] = ()

    def __post_init__(self) -> None:
        """Fail now, not after a model has loaded."""
        if isinstance(self.stages, str) or (self.stages is not None and not self.stages):
            raise VocabError("Give the stages as a list, such as ['new_rows', 'everything'].")
        if self.steps is not None and not 1 <= self.steps <= MAX_STEPS:
            raise VocabError(
                f"Training needs at least one step and at most {MAX_STEPS:,}, not {self.steps}."
            )
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise VocabError(f"A run cannot take {self.minutes} minutes; give more than 0.")
        if self.minutes and (self.steps or any("steps" in each for each in self.given_settings())):
            raise VocabError("Give training a number of steps or of minutes, not both.")
        require_loggers(self.report_to)
        self._batches(16, 128)
        self._stages(True, 1000, row_lr=1.0, body_lr=1.0)

    @property
    def trains_backbone(self) -> bool:
        """Whether any stage changes the transformer layers."""
        stages = self._stages(True, 1000, row_lr=1.0, body_lr=1.0)
        return any(stage.trains in ("lora", "everything") for stage in stages)

    def given_settings(self) -> list[dict[str, Any]]:
        """Return the settings that each of `stages` names itself, with no defaults filled in."""
        stages = self.stages or ()
        return [dict(vars(each)) if isinstance(each, Stage) else _parse(each) for each in stages]

    def resolve(
        self,
        model: PreTrainedModel,
        has_new_rows: bool,
        corpus_tokens: int | None = None,
        *,
        calibrated: bool = False,
    ) -> tuple[list[Stage], Batches]:
        """Turn the plan into concrete settings for `train_stages`.

        Args:
            model: The model to train, on the device where it will train.
            has_new_rows: Whether it has new tokens. If not, the default skips embedding warm-up.
            corpus_tokens: The length of the target-language text. A short one gets fewer steps.
            calibrated: Whether the new embeddings were fitted to text. On a CPU, a model of 20
                million parameters or more then skips embedding warm-up, and gets a lower `row_lr`.
                A brief stage also gets a higher `body_lr`.

        Returns:
            The stages, with all their steps and learning rates, and the batch shape.
        """
        norm = _hidden_norm(model)
        return self.outline(model, model.device, has_new_rows, corpus_tokens, norm, calibrated)

    def outline(
        self,
        model: PreTrainedModel,
        device: torch.device,
        has_new_rows: bool,
        corpus_tokens: int | None = None,
        hidden_norm: float = 1.0,
        calibrated: bool = False,
    ) -> tuple[list[Stage], Batches]:
        """`resolve` without running the model, so that a skeleton will do for all but `row_lr`."""
        tier = compute_tier(model, device)
        steps, size, length = _DEFAULTS[tier]
        # In the few steps that a CPU can take, large ones on the new embeddings undo more of the
        # calibration than they teach.
        short = calibrated and tier == "cpu"
        batches = self._batches(size, context_length(model, length))
        if batches.length > (limit := context_length(model, batches.length)):
            raise VocabError(f"The context window is {limit} tokens; {batches.length} do not fit.")
        if corpus_tokens is not None:
            per_step = max(1, batches.size * batches.length * (1 - self.replay_share))
            enough = max(_FEWEST_STEPS, math.ceil(MAX_PASSES * corpus_tokens / per_step))
            steps = min(enough, MAX_STEPS if self.minutes else steps)
        row_lr, body_lr = _learning_rates(hidden_norm, lm_head(model).weight.shape[1])
        if short:
            return self._stages(False, steps, row_lr / 6, body_lr, hurries=True), batches
        return self._stages(has_new_rows, steps, row_lr, body_lr), batches

    def _batches(self, size: int, length: int) -> Batches:
        size = size if self.batch_size is None else self.batch_size
        length = length if self.length is None else self.length
        return Batches(size, length, self.micro_batch, self.recompute, self.shard)

    def _stages(
        self, warms_up: bool, steps: int, row_lr: float, body_lr: float, hurries: bool = False
    ) -> list[Stage]:
        """With `hurries`, a stage that is too brief to forget much gets twice the `body_lr`."""
        default = ["new_rows", "everything"] if warms_up else ["everything"]
        given = self.given_settings() or list(map(_parse, default))
        named = sum(each.get("steps", 0) for each in given)
        left = steps if self.steps is None else self.steps - named
        unsized = [each for each in given if "steps" not in each]
        if named and left < len(unsized):
            raise VocabError(f"The stages name {named} steps, too many for {self.steps} in all.")
        if not unsized and self.steps is not None and left:
            raise VocabError(
                f"The stages name {named} steps, but there are to be {self.steps} in all; leave "
                "out --steps, or one stage's steps."
            )
        shares = [1 if each["trains"] == "new_rows" else 3 for each in unsized]
        for done, each in enumerate(unsized):
            each["steps"] = left * shares[done] // sum(shares[done:])
            left -= each["steps"]

        def defaults(stage: dict[str, Any]) -> dict[str, Any]:
            brief = (
                self.minutes <= _BRIEF_MINUTES if self.minutes else stage["steps"] <= _BRIEF_STEPS
            )
            rates = _rates_of_stage(
                stage["trains"], row_lr, body_lr * (2 if hurries and brief else 1)
            )
            return rates | {"replay": self.replay_share}

        # A very short run skips the first default stage.
        return [Stage(**defaults(each) | each) for each in given if each["steps"] or self.stages]


def _learning_rates(hidden_norm: float, hidden_size: int) -> tuple[float, float]:
    """The learning rates of the new embeddings and of the rest.

    Adam moves each weight by about the learning rate, and so moves a logit by that times the hidden
    state's 1-norm. `row_lr` sets that to 1. `body_lr` falls with the hidden size, as pretraining
    learning rates do, and is about a tenth of theirs.
    """
    return 1 / hidden_norm, 0.0512 / hidden_size


def _rates_of_stage(trains: str, row_lr: float, body_lr: float) -> dict[str, Any]:
    rates = {"row_lr": row_lr, "body_lr": _BACKBONE_FACTOR.get(trains, 0) * body_lr}
    return {name: float(f"{rate:.2g}") for name, rate in rates.items()}


def _hidden_norm(model: PreTrainedModel) -> float:
    """The typical 1-norm of the LM head's input. The final norm keeps it alike for any input."""
    head, seen = lm_head(model), []
    ids = torch.linspace(0, len(head.weight) // 4, 32).long()[None].to(model.device)
    with torch.no_grad(), head.register_forward_pre_hook(lambda _, args: seen.append(args[0])):
        model(ids, use_cache=False)
    size = float(seen[0].float().abs().sum(-1).median())
    if not 0 < size < float("inf"):
        raise VocabError("The model's hidden states are not finite; run `vocabx audit` on it.")
    return size


def _parse(text: str) -> dict[str, Any]:
    trains, _, options = text.partition(":")
    kinds: dict[str, Any] = {f.name: f.type for f in fields(Stage) if f.name != "trains"}
    try:
        pairs = [option.split("=") for option in options.split(",") if option]
        return {"trains": trains.replace("-", "_")} | {k: kinds[k](v) for k, v in pairs}
    except (KeyError, ValueError) as error:
        raise VocabError(
            f"Cannot read the stage '{text}'; write it like 'lora:steps=200,body_lr=1e-4', "
            f"with any of {', '.join(kinds)}."
        ) from error

"""Continue pretraining a model in memory, one stage after another."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter

import numpy as np
from tqdm import tqdm
from transformers import PreTrainedModel

from helpers.errors import VocabError
from helpers.model.device import Precision, training_precision
from helpers.model.seeding import seeded
from helpers.training import distributed
from helpers.training.batches import Mixture, require_replay_text
from helpers.training.distillation import soft_labels
from helpers.training.freezing import trainable_for
from helpers.training.loop import StageLoop
from helpers.training.loss import ModelWithLoss
from helpers.training.record import ValidationPoint
from helpers.training.resume import Progress, stage_folders
from helpers.training.schedule import Schedule
from helpers.training.sharding import sharded
from helpers.training.stages import Batches, Stage
from helpers.training.validation import BestWeights, validation_sets


@dataclass(frozen=True, repr=False)
class StageLog:
    """What happened in one stage.

    Args:
        stage: The stage's settings, with the number of steps that it took.
        trainable: The number of trainable parameters.
        loss: The training loss at each step, in nats per token.
        grad_norm: The gradient norm at each step, before clipping.
        validation: The validation losses that were measured, if any.
        kept_step: The step whose weights the stage ended with. 0 is where it started.
        seconds: How long each step took, leaving out any that were resumed from a checkpoint.
    """

    stage: Stage
    trainable: int
    loss: list[float]
    grad_norm: list[float]
    validation: list[ValidationPoint]
    kept_step: int
    seconds: list[float]

    def __repr__(self) -> str:
        size = f"{self.trainable:,} trainable parameters"
        return f"StageLog({self.stage.trains}, {len(self.loss)} steps, {size})"


def train_stages(
    model: PreTrainedModel,
    stages: Sequence[Stage],
    target: np.ndarray,
    original: np.ndarray | None = None,
    *,
    new_ids: Sequence[int] = (),
    boilerplate: Sequence[int] = (),
    distill: bool = False,
    batches: Batches | None = None,
    validation: Sequence[np.ndarray] = (),
    seconds: float | None = None,
    precision: Precision | None = None,
    seed: int = 0,
    checkpoints: Path | None = None,
    report_to: Sequence[str] = (),
    progress: bool = False,
) -> list[StageLog]:
    """Continue pretraining a loaded model, in place and on its own device.

    Args:
        model: The model to train. It comes back as a plain model, with any LoRA adapters merged.
        stages: The stages to run in order, written by hand or from `Plan.resolve`.
        target: The target-language token ids, from `pack`.
        original: The original-language token ids, for stages that have a replay share.
        new_ids: The new tokens' ids, from `layout.new_ids`. They get each stage's `row_lr`.
        boilerplate: A run of ids, such as a default system prompt, that is left out of the loss.
        distill: Whether replay is trained on the starting model's own predictions, in place of the
            text's next tokens. All of `original` is scored first, at 128 bytes for each token.
        batches: The batch size and sequence length. The default is 16 sequences of 128 tokens.
        validation: The ids of target-language text that is not trained on, and optionally of such
            original-language text. With these, each stage ends on the weights that did best.
        seconds: A time limit, which the stages share in proportion to their steps. Each then takes
            fewer steps if it must, and its learning rates follow the clock.
        precision: `"fp32"`, `"bf16"` or `"fp16"`, for the arithmetic. The default suits the device.
        seed: Seeds the order of the data, dropout and LoRA's adapters. The caller's random
            generators are left as they were.
        checkpoints: A folder to save to as training goes. The same call on the same starting model
            resumes from it.
        report_to: The Trainer's loggers that get the losses. TensorBoard writes in `checkpoints`.
        progress: Whether to show a progress bar for each stage.

    Returns:
        Each stage's losses and gradient norms.
    """
    batches, precision = batches or Batches(), precision or training_precision(model)
    if precision == "fp32" and any(p.element_size() == 2 for p in model.parameters()):
        raise VocabError("To train in fp32, load the model in fp32.")
    for stage in stages:
        require_replay_text(stage.replay, original)
    distributed.start(model.device)
    deadline = None if seconds is None else perf_counter() + seconds
    sets, seen = validation_sets(validation, batches, boilerplate), (0, 0)
    soft = None
    if distill and original is not None:
        soft = soft_labels(model, original, batches.length, new_ids, seed, progress)
    logs: list[StageLog] = []
    for number, stage in enumerate(stages):
        shape = stage.steps * batches.size, batches.length
        data = Mixture(target, original, stage.replay, *shape, seed, seen, boilerplate, soft)
        shard = batches.shard and stage.trains == "everything" and distributed.world_size() > 1
        with ExitStack() as undo:
            use = undo.enter_context
            # Find the stage's folder, and how far an earlier attempt got.
            root = checkpoints or Path(use(tempfile.TemporaryDirectory()))
            folder = stage_folders(root, stages, batches)[number]
            saved = Progress.read(folder)
            if saved.seconds_left is not None:
                deadline = perf_counter() + saved.seconds_left
            own = folder / f"shard-{distributed.rank()}" if shard else folder
            writes = shard or not checkpoints or distributed.is_main()

            # Freeze what does not train, and run the Trainer.
            use(seeded(seed))  # LoRA draws its adapters before the Trainer seeds anything
            trained = use(sharded(model, precision)) if shard else model
            optimizer = use(trainable_for(trained, stage, new_ids))
            wrapped, micro = ModelWithLoss(trained), batches.split(distributed.world_size())[0]
            start = logs[0].validation[0] if logs and sets else None
            best = BestWeights(wrapped, sets, micro, saved.validation, start, own, writes)
            later = sum(each.steps for each in stages[number + 1 :])
            schedule = Schedule(stage, later, deadline, saved.step, saved.position)
            bar = use(tqdm(total=stage.steps, desc=stage.trains, unit="step", disable=not progress))
            loop = StageLoop(schedule, best, folder if checkpoints else None, bar, _kept(logs))
            loss, norm = loop.run(
                wrapped, optimizer, data, batches, precision, shard, seed, report_to, saved
            )

            trainable = sum(parameter.numel() for parameter in wrapped.trainable.values())
            stage, kept_step = replace(stage, steps=len(loss)), best.restore(len(loss))
            logs.append(
                StageLog(stage, trainable, loss, norm, best.points, kept_step, loop.seconds)
            )
            seen = data.seen_after(stage.steps * batches.size)
    return logs


def _kept(logs: Sequence[StageLog]) -> ValidationPoint | None:
    """The validation losses of the weights that the last stage ended with."""
    points = (point for log in logs[-1:] for point in log.validation)
    return next((point for point in points if point["step"] == logs[-1].kept_step), None)

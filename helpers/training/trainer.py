"""Run stages on a model in memory, with `transformers.Trainer`."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch.utils.serialization import config as serialization
from tqdm import tqdm
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from helpers.errors import VocabError
from helpers.folders import read_json
from helpers.models import Model, computes_in_bf16
from helpers.training import processes
from helpers.training.batches import Mixture
from helpers.training.objective import Objective
from helpers.training.stages import Batches, Stage
from helpers.training.unfreeze import unfrozen

_WHOLE = "whole"  # marks a checkpoint that was written to its end


@dataclass(frozen=True, repr=False)
class StageLog:
    """A stage's loss (nats a token) and gradient norm (before clipping) at every step."""

    stage: Stage
    trainable: int
    loss: list[float]
    grad_norm: list[float]

    def __repr__(self) -> str:
        return f"StageLog({self.stage.trains}, {len(self.loss)} steps, {self.trainable:,} weights)"


def train_stages(
    model: Model,
    stages: Sequence[Stage],
    target: np.ndarray,
    original: np.ndarray | None = None,
    *,
    new_ids: Sequence[int] = (),
    boilerplate: Sequence[int] = (),
    batches: Batches | None = None,
    seed: int = 0,
    checkpoints: Path | None = None,
    progress: bool = False,
) -> list[StageLog]:
    """Train `model` in place, on its own device, on ids from `pack`; replay is from `original`.

    With `checkpoints`, the same call on the same starting model resumes from that folder.
    `boilerplate` is a run of ids, such as a default system prompt, that is read but not learned.
    """
    batches = batches or Batches()
    mixtures, seen = [], (0, 0)
    for stage in stages:
        shape = stage.steps * batches.size, batches.length
        mixtures.append(Mixture(target, original, stage.replay, *shape, seed, seen, boilerplate))
        seen = mixtures[-1].seen
    logs = []
    for number, (stage, mixture) in enumerate(zip(stages, mixtures, strict=True)):
        torch.manual_seed(seed)  # LoRA draws its adapters before the Trainer seeds anything
        with (
            unfrozen(model, stage, new_ids) as optimizer,
            tempfile.TemporaryDirectory() as scratch,
            tqdm(total=stage.steps, desc=stage.trains, unit="step", disable=not progress) as bar,
        ):
            folder = checkpoints / f"stage-{number}" if checkpoints else Path(scratch)
            objective = Objective(model)
            trainer = Trainer(
                objective,
                _arguments(model, stage, batches, seed, folder, save=checkpoints is not None),
                train_dataset=mixture,
                optimizers=(optimizer, None),
                callbacks=[_Watch(stage, bar)],
            )
            trainer.remove_callback(PrinterCallback)
            history = [entry for entry in _finish(trainer, folder, batches) if "loss" in entry]
            loss, norm = ([float(step[key]) for step in history] for key in ("loss", "grad_norm"))
            trainable = sum(tensor.numel() for tensor in objective.state_dict().values())
            logs.append(StageLog(stage, trainable, loss, norm))
    return logs


def _finish(trainer: Any, folder: Path, batches: Batches) -> list[dict[str, Any]]:
    """Train to the last step from the newest whole checkpoint, and return the log."""
    whole = {int(m.parent.name.split("-")[1]): m.parent for m in folder.glob(f"*/{_WHOLE}")}
    if final := whole.get(trainer.args.max_steps):
        trainer.model.load_state_dict(load_file(final / "model.safetensors"))
        return read_json(final / "trainer_state.json")["log_history"]
    # The checksum is half of a save's time, and torch.load ignores it.
    unsummed = serialization.patch("save.compute_crc32", False)  # type: ignore[attr-defined]
    with unsummed, _recomputing(trainer.model.model) if batches.recompute else nullcontext():
        trainer.train(resume_from_checkpoint=str(whole[max(whole)]) if whole else None)
    return trainer.state.log_history


@contextmanager
def _recomputing(model: Model) -> Iterator[None]:
    if not model.supports_gradient_checkpointing:
        raise VocabError(f"{type(model).__name__} cannot recompute; lower --micro-batch instead.")
    # conda-forge's transformers has only the older name, and PyPI's warns about it.
    name = "activation" if hasattr(model, "activation_checkpointing_enable") else "gradient"
    getattr(model, f"{name}_checkpointing_enable")({"use_reentrant": False})
    try:
        yield
    finally:
        getattr(model, f"{name}_checkpointing_disable")()
        model.disable_input_require_grads()  # a hook that enabling adds, and disabling leaves


def _arguments(
    model: Model, stage: Stage, batches: Batches, seed: int, folder: Path, save: bool
) -> Any:
    micro, accumulation = batches.split(processes.count())
    arguments = TrainingArguments(
        str(folder),
        max_steps=stage.steps,
        per_device_train_batch_size=micro,
        gradient_accumulation_steps=accumulation,
        train_sampling_strategy="sequential",  # the mixture has its own order
        lr_scheduler_type="cosine_with_min_lr",
        lr_scheduler_kwargs={"min_lr_rate": 0.1},
        warmup_steps=int(stage.warmup * stage.steps),
        use_cpu=model.device.type == "cpu",
        bf16=computes_in_bf16(model),
        seed=seed,
        logging_steps=1,
        logging_nan_inf_filter=False,
        save_strategy="steps" if save else "no",
        save_steps=min(max(10, math.ceil(stage.steps / 4)), 500),
        save_total_limit=2,
        report_to="none",
        disable_tqdm=True,
        dataloader_pin_memory=False,
        remove_unused_columns=False,
        ddp_broadcast_buffers=False,
    )
    arguments._n_gpu = min(arguments.n_gpu, 1)  # DataParallel's replicas would miss the new rows
    return arguments


class _Watch(TrainerCallback):
    """Show progress, stop before a step that is not finite is saved, and mark whole saves."""

    def __init__(self, stage: Stage, bar: tqdm) -> None:
        self.stage, self.bar = stage, bar

    def on_log(self, args: Any, state: Any, control: Any, logs: dict, **_: Any) -> None:
        if "loss" not in logs:
            return
        if not math.isfinite(float(logs["loss"]) + float(logs["grad_norm"])):
            raise VocabError(
                f"Training '{self.stage.trains}' stopped at step {state.global_step}: the loss or "
                "its gradient is not finite. Lower the rates, or start from better rows."
            )
        self.bar.set_postfix(loss=f"{float(logs['loss']):.3f}", refresh=False)
        self.bar.update(state.global_step - self.bar.n)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # A finished stage never resumes, and the optimizer is two thirds of a checkpoint.
        args.save_only_model = state.global_step == state.max_steps

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        processes.wait_for_all()
        Path(args.output_dir, f"checkpoint-{state.global_step}", _WHOLE).touch()

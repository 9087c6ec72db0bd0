"""One stage's training loop: `transformers.Trainer`, and what happens between its steps."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from time import perf_counter
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.utils.serialization import config as serialization
from tqdm import tqdm
from transformers import (
    PreTrainedModel,
    PrinterCallback,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

from helpers.errors import VocabError, first_line
from helpers.files.json_io import read_json
from helpers.model.device import Precision
from helpers.training import distributed
from helpers.training.batches import Mixture
from helpers.training.loss import ModelWithLoss
from helpers.training.record import ValidationPoint
from helpers.training.resume import Progress, delete_other_checkpoints
from helpers.training.schedule import Schedule
from helpers.training.sharding import save_own_shards
from helpers.training.stages import Batches
from helpers.training.validation import BestWeights


class StageLoop(TrainerCallback):
    """Follows `schedule`, validating with `best` and, if there is a `folder`, saving checkpoints.

    `known` holds the validation losses before the first step, if an earlier stage measured them.
    """

    def __init__(
        self,
        schedule: Schedule,
        best: BestWeights,
        folder: Path | None,
        bar: tqdm,
        known: ValidationPoint | None,
    ) -> None:
        self.schedule, self.best, self.folder = schedule, best, folder
        self.bar, self.known = bar, known
        self.seconds: list[float] = []

    def run(
        self,
        model: ModelWithLoss,
        optimizer: torch.optim.Optimizer,
        data: Mixture,
        batches: Batches,
        precision: Precision,
        shard: bool,
        seed: int,
        report_to: Sequence[str],
        saved: Progress,
    ) -> tuple[list[float], list[float]]:
        """Train on from the `saved` checkpoint, and return each step's loss and gradient norm."""
        checkpoint = self.best.folder / f"checkpoint-{saved.step}"
        self.earlier_seconds = saved.seconds
        if saved.finished:
            model.load_state_dict(load_file(checkpoint / "model.safetensors"))
            history = read_json(checkpoint / "trainer_state.json")["log_history"]
        else:
            stage, schedule = self.schedule.stage, self.schedule
            micro, accumulation = batches.split(distributed.world_size())
            arguments = (ShardedArguments if shard else OneDeviceArguments)(
                str(self.best.folder),
                run_name=stage.trains,
                max_steps=stage.steps,
                per_device_train_batch_size=micro,
                gradient_accumulation_steps=accumulation,
                train_sampling_strategy="sequential",  # the mixture has its own order
                use_cpu=model.model.device.type == "cpu",
                bf16=precision == "bf16",
                fp16=precision == "fp16",
                seed=seed,
                logging_steps=1,
                logging_nan_inf_filter=False,
                save_strategy="no",  # the schedule says when
                report_to=list(report_to),
                disable_tqdm=True,
                dataloader_pin_memory=False,
                remove_unused_columns=False,
                ddp_broadcast_buffers=False,
            )
            scheduler = torch.optim.lr_scheduler.LambdaLR(
                optimizer, lambda _: schedule.learning_rate_factor()
            )
            self.trainer = Trainer(
                model,
                arguments,
                train_dataset=data,
                optimizers=(optimizer, scheduler),
                callbacks=[self],
            )
            self.trainer.remove_callback(PrinterCallback)
            if shard:
                save_own_shards(optimizer)
                self.trainer.model_wrapped = _AlreadyParallel(model)
            with _gradient_checkpointing(model.model) if batches.recompute else nullcontext():
                self._train(checkpoint if saved.step else None)
            history = self.trainer.state.log_history
            del self.trainer  # which holds this object, and the model, in a cycle
        steps = [entry for entry in history if "loss" in entry]
        return [float(s["loss"]) for s in steps], [float(s["grad_norm"]) for s in steps]

    def _train(self, checkpoint: Path | None) -> None:
        # The checksum is half of a save's time, and torch.load ignores it.
        with serialization.patch("save.compute_crc32", False):  # type: ignore[attr-defined]
            try:
                self.trainer.train(resume_from_checkpoint=str(checkpoint) if checkpoint else None)
            except (RuntimeError, SafetensorError) as error:  # how the two report a failed write
                if self.trainer.control.should_save or isinstance(error, SafetensorError):
                    cause = first_line(error)
                    raise OSError(f"a checkpoint could not be saved ({cause})") from error
                raise

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        began = perf_counter()
        if not state.global_step:
            self._validate(0, self.known)
        self.schedule.pause = perf_counter() - began
        self.schedule.start()

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.step_began = perf_counter()

    def on_optimizer_step(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if args.device.type != "cpu":
            torch.accelerator.synchronize()
        self.schedule.advance(state.global_step + 1)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.step_ended = perf_counter()
        self.seconds.append(self.step_ended - self.step_began)
        if self.schedule.takes_checkpoint(state.global_step):
            self._validate(state.global_step)
            control.should_log, control.should_save = True, self.folder is not None
            control.should_training_stop = self.schedule.finished
            # A finished stage never resumes, and the optimizer is two thirds of a checkpoint.
            args.save_only_model = self.schedule.finished
            if not self.folder:
                self._end_checkpoint()

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        """Show progress, and stop before a step that is not finite is saved."""
        if "loss" not in logs:
            return
        # In fp16 a gradient may overflow. The loss scale is then lowered, and the step skipped.
        if not math.isfinite(float(logs["loss"]) + (0 if args.fp16 else float(logs["grad_norm"]))):
            raise VocabError(
                f"Training '{self.schedule.stage.trains}' stopped at step {state.global_step}: the "
                "loss or its gradient is not finite. Lower the learning rates, or use a better "
                f"initializer{', or --precision fp32' * args.fp16}."
            )
        if self.schedule.deadline is not None:  # as many steps as are expected at this pace
            self.bar.total = round(
                state.global_step * max(1, args.max_steps / self.schedule.position)
            )
        self.bar.set_postfix(loss=f"{float(logs['loss']):.3f}", refresh=False)
        self.bar.update(state.global_step - self.bar.n)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Record the checkpoint once every process has written it, and delete the one before."""
        assert self.folder
        distributed.wait_for_all()
        if distributed.is_main():
            position, deadline = self.schedule.position, self.schedule.deadline
            left = None if deadline is None else deadline - perf_counter()
            used = self.earlier_seconds + perf_counter() - self.schedule.began
            done = state.global_step, position, self.schedule.finished, left, used
            Progress(*done, self.best.points).write(self.folder)
        distributed.wait_for_all()
        if args.should_save:
            delete_other_checkpoints(self.best.folder, state.global_step)
        self._end_checkpoint()

    def _end_checkpoint(self) -> None:
        self.best.delete_beaten_weights()
        self.schedule.pause = perf_counter() - self.step_ended

    def _validate(self, step: int, known: ValidationPoint | None = None) -> None:
        if losses := self.best.validate(step, self.schedule.finished, known):
            self.trainer.log({f"eval_{language}_loss": loss for language, loss in losses.items()})


class OneDeviceArguments(TrainingArguments):
    """Keeps the Trainer from using DataParallel, whose replicas would miss `TrainableTokens`."""

    @property
    def n_gpu(self) -> int:
        return min(super().n_gpu, 1)


class ShardedArguments(OneDeviceArguments):
    """Every process saves a checkpoint, of its own shards and in its own folder."""

    @property
    def should_save(self) -> bool:
        return True


class _AlreadyParallel(torch.nn.Module):
    """The Trainer puts a model in DistributedDataParallel, unless something already wraps it."""

    def __init__(self, model: ModelWithLoss) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, input_ids: Tensor, labels: Tensor, targets: Tensor | None = None
    ) -> dict[str, Tensor]:
        return self.model(input_ids, labels, targets)


@contextmanager
def _gradient_checkpointing(model: PreTrainedModel) -> Iterator[None]:
    if not model.supports_gradient_checkpointing:
        raise VocabError(
            f"{type(model).__name__} has no gradient checkpointing; lower --micro-batch."
        )
    # conda-forge's transformers has only the older name, and PyPI's warns about it.
    name = "activation" if hasattr(model, "activation_checkpointing_enable") else "gradient"
    getattr(model, f"{name}_checkpointing_enable")({"use_reentrant": False})
    try:
        yield
    finally:
        getattr(model, f"{name}_checkpointing_disable")()
        model.disable_input_require_grads()  # a hook that enabling adds, and disabling leaves

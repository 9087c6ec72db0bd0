"""`--dry-run`: rehearse a few steps of everything in memory, and scale up their times."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from helpers.checkpoint.in_memory import expand_model
from helpers.checkpoint.reader import Checkpoint
from helpers.checkpoint.trained import require_unquantized
from helpers.data.corpus import CorpusLike, as_corpus
from helpers.files.hub import NameOrPath
from helpers.initializers.calibrated.budget import Budget
from helpers.initializers.registry import DataDriven
from helpers.model.device import Hardware, explain_out_of_memory
from helpers.model.loading import load_on
from helpers.model.pace import Pace
from helpers.steps import time_budget
from helpers.steps.estimate import Estimate, Part
from helpers.steps.run_inputs import RunInputs
from helpers.steps.training_setup import (
    TrainingInputs,
    TrainingSetup,
    describe_fit,
    fit_inputs,
    read_expansion,
)
from helpers.tokens.encoding import chat_prefix
from helpers.tokens.layout import Layout
from helpers.tokens.loading import load_tokenizer
from helpers.tokens.summary import describe_compression
from helpers.training import distributed
from helpers.training.fitting import sampling_batch
from helpers.training.memory import Footprint
from helpers.training.plan import Plan
from helpers.training.replay import MAX_TOKENS, VALIDATION_TOKENS
from helpers.training.schedule import count_checkpoints
from helpers.training.stages import Stage
from helpers.training.trainer import train_stages
from helpers.training.validation import validation_sets

_CALIBRATION_STEPS = 8
_TIMED_STEPS, _TIMED_SECONDS, _SLOW_STEP_SECONDS = 12, 2.0, 15.0
_OUT_OF_MEMORY = "So would the real run; give a lower --max-memory to get a plan that needs less."


@explain_out_of_memory(_OUT_OF_MEMORY)
def estimate_training(
    model: NameOrPath,
    corpus: CorpusLike,
    *,
    replay: CorpusLike | None = None,
    plan: Plan | None = None,
    hardware: Hardware | None = None,
    seed: int = 0,
    began: float | None = None,
) -> Estimate:
    """Find out what `train_checkpoint` would do and cost, without writing anything.

    Args:
        model: The checkpoint: a folder, a Hub id or `tiny`. It is loaded, to time a few steps.
        corpus: Target-language text.
        replay: Original-language text to mix in. By default, text is sampled from the model.
        plan: The stages, steps and batch shape.
        hardware: The device, the precision and the memory to use.
        seed: Seeds the steps that are timed.
        began: The `time.perf_counter` time from which to count. The default is now.

    Returns:
        The plan, with each part's memory and time.
    """
    began, source = began or perf_counter(), Checkpoint.open(model)
    texts = as_corpus(corpus), None if replay is None else as_corpus(replay)
    asked = TrainingInputs(*texts, plan or Plan(), hardware or Hardware(), seed)
    if asked.plan.trains_backbone:
        require_unquantized(source)
    expansion = read_expansion(source)
    new_ids = expansion.layout.new_ids if expansion else ()
    rehearsal = _Rehearsal(
        asked.starting_from(expansion), Footprint(source, asked.hardware, len(new_ids)), began
    )
    loaded = load_on(asked.hardware, source.folder)
    return rehearsal.train(loaded, load_tokenizer(source.folder), new_ids, after=[])


@explain_out_of_memory(_OUT_OF_MEMORY)
def estimate_run(
    model: NameOrPath, corpus: CorpusLike, *, began: float | None = None, **options: Any
) -> Estimate:
    """Find out what `run` would do and cost, without writing anything.

    Args:
        model: The base model: a folder, a Hub id or `tiny`. It is loaded, to time a few steps.
        corpus: Target-language text, from which the new tokens are learned as `run` learns them.
        began: The `time.perf_counter` time from which to count. The default is now.
        options: Any of `run`'s keyword arguments but `say`.

    Returns:
        The plan, with each part's memory and time.
    """
    began, inputs = began or perf_counter(), RunInputs(model, corpus, **options)
    source, hardware = inputs.source, inputs.training.hardware
    inputs.require_memory()
    with tempfile.TemporaryDirectory() as scratch:
        grown = Path(scratch)
        summary = inputs.write_tokenizer(grown)
        layout = Layout.between(source.folder, grown)
        tokenizers = load_tokenizer(source.folder), load_tokenizer(grown)
        added = layout.new_size - layout.old_size
        footprint = Footprint(source, hardware, len(layout.new_ids), added, inputs.untie)
        rehearsal = _Rehearsal(inputs.training, footprint, began)
        rehearsal.add("learning tokens", rehearsal.lap())
        loaded = load_on(hardware, source.folder)
        loading = rehearsal.lap()
        if not _initialize(rehearsal, inputs, loaded, grown, layout, loading):
            rehearsal.fit(replace(inputs.training, calibrated=False))  # as `run` would find
        rehearsal.notes[:0] = [*summary["notes"], *describe_compression(summary)]

    evaluation = inputs.fit_evaluation(tokenizers, Pace.of(loaded)) + 2 * loading
    memory = footprint.evaluation(rehearsal.memory)
    rehearsal.lap()
    rehearsal.last -= loading  # training loads the model again
    after = [_part("evaluation", evaluation + time_budget.REPORT_SECONDS, memory)]
    estimate = rehearsal.train(loaded, tokenizers[1], layout.new_ids, after)
    if inputs.control:  # it takes as long as all but learning tokens, with half the evaluation
        _, *worked, evaluating = estimate["parts"]
        seconds = sum(part["seconds"] for part in worked) + evaluating["seconds"] / 2
        estimate["parts"].append(_part("the control", seconds))
        estimate["seconds"] += seconds
    return estimate


def _initialize(
    rehearsal: _Rehearsal,
    inputs: RunInputs,
    model: PreTrainedModel,
    grown: Path,
    layout: Layout,
    loading: float,
) -> int:
    """Expand `model` in place, with a few steps of any calibration. Return a real run's steps."""
    initializer, footprint = inputs.initializer, rehearsal.footprint
    writing = time_budget.writing_seconds(footprint.stored)
    if isinstance(initializer, DataDriven):
        data = inputs.source.folder, grown, inputs.texts["target"].without_validation()
        initializer = initializer.create(model, *data, Budget(_CALIBRATION_STEPS))
    tokenizing = rehearsal.lap()
    expand_model(model, layout, initializer, seed=inputs.seed, untie=inputs.untie, in_place=True)
    seconds = rehearsal.lap()
    if not (inputs.budget and initializer.steps):
        rehearsal.add("initialization", tokenizing + seconds + writing)
        return 0
    fixed = loading + seconds - initializer.steps * initializer.step_seconds
    fixed += inputs.budget.trial_steps(fixed) * initializer.step_seconds
    steps = inputs.budget.expected_steps(model, fixed, initializer.step_seconds)
    seconds = max(fixed + steps * initializer.step_seconds, inputs.budget.seconds or 0)
    rows = footprint.trainable(Stage("new_rows", 1, 1.0))
    rehearsal.add(
        "calibration", tokenizing + seconds + writing, footprint.calibration(), steps, rows
    )
    return steps


class _Rehearsal:
    """Collects the parts of an estimate."""

    def __init__(self, asked: TrainingInputs, footprint: Footprint, began: float) -> None:
        distributed.start(footprint.device)
        self.footprint, self.last = footprint, began
        self.memory = distributed.from_main(asked.hardware.memory())
        self.parts: list[Part] = []
        self.fit(asked)

    def fit(self, asked: TrainingInputs) -> None:
        """Fit the plan to the memory, and note what that changes."""
        self.inputs = fit_inputs(asked, self.footprint, self.memory)
        texts = filter(None, (asked.corpus, asked.replay))
        self.notes = [*(t.summary() for t in texts), *describe_fit(asked.plan, self.inputs.plan)]

    def lap(self) -> float:
        """The seconds since the last call."""
        before, self.last = self.last, perf_counter()
        return self.last - before

    def add(self, *fields: Any) -> None:
        self.parts.append(_part(*fields))

    def train(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        new_ids: Sequence[int],
        after: list[Part],
    ) -> Estimate:
        setup = TrainingSetup(model, tokenizer, new_ids, self.inputs)
        writing = time_budget.writing_seconds(self.footprint.stored)
        self.add("loading, tokenizing and saving", self.lap() + 2 * writing)
        pace, minutes = Pace.of(model), self.inputs.plan.minutes

        def left() -> float:
            taken = sum(part["seconds"] for part in self.parts + after)
            return max(0, 60 * minutes - taken) if minutes else math.inf

        if setup.original is None and setup.replayed:
            self._sample_replay(setup, pace, left())
        sets = validation_sets(setup.validation, setup.batches).values()
        validated = sum(len(each) * each.length for each in sets)
        if minutes:
            validated = min(
                validated, 3 * time_budget.affordable_validation(60 * minutes, pace) // 2
            )
        validating = pace.scoring(validated, setup.step_tokens / self._passes_per_step(setup))

        trained: list[tuple[int, float]] = []  # the tokens and the replay share of each stage
        later = setup.steps
        for stage in setup.stages:
            step, start = _time_steps(setup, stage, self.inputs.seed)
            trainable = self.footprint.trainable(stage)
            # A checkpoint has the weights and Adam's two moments, and the best weights are copied.
            saving = time_budget.writing_seconds(trainable * (12 + 4 * bool(sets)))
            allowed, later = left() * stage.steps / later, later - stage.steps
            steps = stage.steps
            for _ in range(2):  # fewer steps may also take fewer checkpoints
                pauses = start + count_checkpoints(steps) * (validating + saving)
                pauses += validating * (not trained)
                steps = max(1, int(min(stage.steps, (allowed - pauses) / step)))
            memory = self.footprint.training(stage, setup.batches)
            self.add(f"stage {stage.trains}", steps * step + pauses, memory, steps, trainable)
            trained.append((steps * setup.step_tokens, stage.replay))
        distributed.shut_down()

        parts = self.parts + after
        return Estimate(
            device=model.device.type,
            precision=setup.precision,
            memory=self.memory,
            new_tokens=len(new_ids),
            corpus_tokens=len(setup.target),
            trained_tokens=sum(tokens for tokens, _ in trained),
            passes=sum(tokens * (1 - replay) for tokens, replay in trained) / len(setup.target),
            notes=self.notes,
            parts=parts,
            peak_memory=max(part["memory"] or 0 for part in parts),
            seconds=sum(part["seconds"] for part in parts),
        )

    def _sample_replay(self, setup: TrainingSetup, pace: Pace, left: float) -> None:
        length, tokens = setup.batches.length, setup.replayed
        batch = sampling_batch(self.footprint, length, self.memory)
        if left < math.inf:
            tokens = min(tokens, time_budget.affordable_replay(left, setup.stages, pace, batch))
        if setup.validation:
            tokens += VALIDATION_TOKENS
            setup.validation.append(setup.target[:VALIDATION_TOKENS])
        prompts = 1 + bool(chat_prefix(setup.tokenizer))
        samples = min(tokens, MAX_TOKENS) / length / prompts + 5
        rounds = math.ceil(samples / batch)
        seconds = prompts * rounds * pace.generating(samples / rounds, length)
        seconds += setup.distills * pace.scoring(min(tokens, MAX_TOKENS), per_batch=length)
        self.add("sampling replay", seconds, self.footprint.sampling(min(batch, samples), length))

    @staticmethod
    def _passes_per_step(setup: TrainingSetup) -> int:
        return setup.batches.size // setup.batches.split(distributed.world_size())[0]


def _time_steps(setup: TrainingSetup, stage: Stage, seed: int) -> tuple[float, float]:
    """The seconds of a step, and those of starting the stage. The first step also warms up."""
    for steps, limit in ((1, None), (_TIMED_STEPS, _TIMED_SECONDS)):
        began = perf_counter()
        (log,) = train_stages(
            setup.model,
            [replace(stage, steps=steps, replay=0)],
            setup.target,
            new_ids=setup.new_ids,
            batches=setup.batches,
            seconds=limit,
            precision=setup.precision,
            seed=seed,
        )
        start = perf_counter() - began - sum(log.seconds)
        if distributed.from_main(log.seconds[0] > _SLOW_STEP_SECONDS):
            break
    return sorted(log.seconds)[(len(log.seconds) - 1) // 2], start


def _part(
    name: str,
    seconds: float,
    memory: float | None = None,
    steps: int | None = None,
    trainable: int | None = None,
) -> Part:
    size = None if memory is None else int(memory)
    return Part(name=name, steps=steps, trainable=trainable, memory=size, seconds=seconds)

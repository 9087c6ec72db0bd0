"""`vocabx train`: continue pretraining a checkpoint, resuming if an earlier attempt stopped."""

from dataclasses import asdict
from pathlib import Path
from time import perf_counter
from typing import cast

import numpy as np

from helpers.checkpoint.reader import Checkpoint
from helpers.checkpoint.trained import require_unquantized, require_writable, write_trained
from helpers.data.corpus import CorpusLike, as_corpus
from helpers.files.hub import NameOrPath
from helpers.files.json_io import write_json
from helpers.files.output import check_output, resume_folder
from helpers.model.device import Hardware, explain_out_of_memory
from helpers.model.loading import load_on
from helpers.model.pace import Pace
from helpers.steps import time_budget
from helpers.steps.model_card import write_card
from helpers.steps.processes import Say, on_main_process, shared_output
from helpers.steps.training_setup import (
    TrainingInputs,
    TrainingSetup,
    describe_fit,
    fit_inputs,
    read_expansion,
)
from helpers.tokens.encoding import chat_prefix
from helpers.tokens.loading import load_tokenizer
from helpers.training import distributed, resume
from helpers.training.fitting import sampling_batch
from helpers.training.loggers import keep_logs
from helpers.training.memory import Footprint
from helpers.training.plan import Plan
from helpers.training.record import BatchesRecord, StageRecord, TrainingRecord
from helpers.training.replay import VALIDATION_TOKENS, sampled_replay
from helpers.training.trainer import StageLog, train_stages


def train_checkpoint(
    model: NameOrPath,
    corpus: CorpusLike,
    out: NameOrPath,
    *,
    replay: CorpusLike | None = None,
    plan: Plan | None = None,
    hardware: Hardware | None = None,
    seed: int = 0,
    began: float | None = None,
    say: Say | None = None,
) -> TrainingRecord:
    """Continue pretraining a checkpoint, and save the result. Repeat a stopped call to resume it.

    The result has the source's tensor names, dtypes, config and tokenizer, and only the tensors
    that trained differ.

    Args:
        model: The checkpoint, usually from `expand_checkpoint`: a folder, a Hub id or `tiny`.
        corpus: Target-language text, of which only the training set is used.
        out: A new or empty folder for the trained model.
        replay: Original-language text to mix in against catastrophic forgetting. By default, text
            is sampled from the model before training.
        plan: The stages, steps and batch shape. The default suits the model and fits the memory.
        hardware: The device, the precision and the memory to use.
        seed: Seeds the order of the data, sampled replay, dropout and LoRA's adapters.
        began: The `time.perf_counter` time from which `plan.minutes` count. The default is now.
        say: A function, such as `print`, that receives progress lines. It also turns progress bars
            on.

    Returns:
        The settings and each step's loss, which are also written to `training.json`.
    """
    plan, hardware, began = plan or Plan(), hardware or Hardware(), began or perf_counter()
    deadline = plan.minutes and began + 60 * plan.minutes
    check_output(out, resumes=True)
    source = Checkpoint.open(model)
    with shared_output(out, [source.folder], hardware) as folder:
        texts = as_corpus(corpus), None if replay is None else as_corpus(replay)
        inputs = TrainingInputs(*texts, plan, hardware, seed)
        return train_into(folder, resume_folder(out), source, inputs, deadline, say)[0]


@explain_out_of_memory(
    "Run the command again with a lower --max-memory, and it will choose a plan that needs less. "
    "Calibration and finished stages are kept."
)
def train_into(
    folder: Path,
    saved: Path,
    source: Checkpoint,
    asked: TrainingInputs,
    deadline: float | None,
    say: Say | None,
) -> tuple[TrainingRecord, float]:
    """Train `source` and write it into `folder`, keeping checkpoints to resume from in `saved`.

    Returns the record, and the seconds that all this took, with those of any steps that it resumed.
    """
    began = perf_counter()
    tell, progress = on_main_process(say), say is not None and distributed.is_main()

    # 1. Fit the plan to the memory, and check that the result could be written.
    if asked.plan.trains_backbone:
        require_unquantized(source)
    tokenizer, expansion = load_tokenizer(source.folder), read_expansion(source)
    new_ids = expansion.layout.new_ids if expansion else ()
    footprint = Footprint(source, asked.hardware, len(new_ids))
    memory = distributed.from_main(asked.hardware.memory())
    inputs = fit_inputs(asked.starting_from(expansion), footprint, memory, saved)
    plan, texts = inputs.plan, filter(None, (inputs.corpus, inputs.replay))
    for line in (*(text.summary() for text in texts), *describe_fit(asked.plan, plan)):
        tell(line)
    model = load_on(inputs.hardware, source.folder)
    require_writable(model, source, plan.trains_backbone)

    # 2. Tokenize the text, and look for an earlier attempt's work.
    setup = TrainingSetup(model, tokenizer, new_ids, inputs)
    settings = inputs.seed, plan.minutes, plan.keep_last, setup.precision
    checkpoints = resume.run_folder(saved, model, settings, setup.target, setup.original)
    stage_folders = resume.stage_folders(checkpoints, setup.stages, setup.batches)
    for note in resume.claim(checkpoints, stage_folders):
        tell(note)
    began -= sum(resume.Progress.read(each).seconds for each in stage_folders)
    amount = (
        f"{(deadline - perf_counter()) / 60:.1f} minutes, in" if deadline else f"{setup.steps:,}"
    )
    where = f"the {model.device.type} in {setup.precision}"
    tell(f"Training for {amount} steps of {setup.step_tokens:,} tokens, on {where}.")

    # 3. Sample replay if none was given. With a time limit, sample and validate less.
    batch = sampling_batch(footprint, setup.batches.length, memory)
    replayed = setup.replayed
    if deadline:
        deadline -= time_budget.writing_seconds(footprint.stored)
        pace = Pace.of(model)
        seconds = max(0, deadline - perf_counter())
        replayed = min(replayed, time_budget.affordable_replay(seconds, setup.stages, pace, batch))
        most = time_budget.affordable_validation(60 * (plan.minutes or 0), pace)
        most = resume.decided_once(stage_folders[0] / "validation.json", most)
    if setup.original is None and replayed:
        tell("No replay text was given, so text sampled from the base model is replayed.")
        _sample_replay(setup, replayed, batch, stage_folders[0], inputs.seed, progress)
    if deadline:
        setup.validation = [ids[: most >> n] for n, ids in enumerate(setup.validation)]

    # 4. Train, and write the source again with the tensors that changed.
    logs = train_stages(
        model,
        setup.stages,
        setup.target,
        setup.original,
        new_ids=new_ids,
        boilerplate=chat_prefix(tokenizer),
        distill=setup.distills,
        batches=setup.batches,
        validation=setup.validation,
        seconds=deadline and deadline - perf_counter(),
        precision=setup.precision,
        seed=inputs.seed,
        checkpoints=checkpoints,
        report_to=plan.report_to,
        progress=progress,
    )
    for line in _describe_stages(logs, setup.steps if deadline else None):
        tell(line)
    sampled = "text" if inputs.replay else "sampled from the base model"
    record = TrainingRecord(
        format=2,
        replay=sampled if replayed else "none",
        corpus_tokens=len(setup.target),
        trained_tokens=sum(log.stage.steps for log in logs) * setup.step_tokens,
        stages=list(map(_stage_record, logs)),
        batches=cast(BatchesRecord, asdict(setup.batches)),
        device=model.device.type,
        precision=setup.precision,
        seed=inputs.seed,
    )
    if distributed.is_main():
        folder.mkdir(exist_ok=True)
        write_trained(model, source, folder, plan.trains_backbone, progress)
        write_json(folder / "training.json", record, None)
        keep_logs(stage_folders, folder)
        if expansion:
            expansion.write(folder)
        write_card(folder, source.folder)
    return record, perf_counter() - began


def _sample_replay(
    setup: TrainingSetup, tokens: int, batch: int, folder: Path, seed: int, progress: bool
) -> None:
    """The main process samples it once. The others, and a resumed run, read it from `folder`."""
    file, spare = folder / "replay.npy", VALIDATION_TOKENS * bool(setup.validation)
    if distributed.is_main() and not file.exists():
        given = setup.model, setup.tokenizer, setup.new_ids, tokens + spare, setup.batches.length
        ids = sampled_replay(*given, batch=batch, seed=seed, progress=progress)
        folder.mkdir(parents=True, exist_ok=True)
        with file.with_suffix(".part").open("wb") as part:
            np.save(part, ids)
        file.with_suffix(".part").replace(file)
    distributed.wait_for_all()
    setup.original = ids = np.load(file)
    if spare:  # half from each end, since a chat model's samples end in conversations
        setup.validation.append(np.concatenate([ids[: spare // 2], ids[-spare // 2 :]]))
        setup.original = ids[spare // 2 : -spare // 2]


def _describe_stages(logs: list[StageLog], step_limit: int | None) -> list[str]:
    lines = [
        f"The '{log.stage.trains}' stage did best on the validation set after "
        f"{log.kept_step} of its {log.stage.steps} steps, so it kept those weights."
        for log in logs
        if log.kept_step < log.stage.steps
    ]
    if sum(log.stage.steps for log in logs) == step_limit:
        lines.append("Training ended early, since more passes over this corpus would overfit.")
    return lines


def _stage_record(log: StageLog) -> StageRecord:
    results = {key: getattr(log, key) for key in ("trainable", "loss", "validation", "kept_step")}
    return cast(StageRecord, asdict(log.stage) | results)

"""`vocabx run`: the whole pipeline, from a base model and a corpus to a model and a report."""

import shutil
from pathlib import Path
from time import perf_counter
from typing import cast

from helpers.checkpoint.reader import Checkpoint
from helpers.data.corpus import CorpusLike
from helpers.errors import printable
from helpers.evaluation.eval_set import compare
from helpers.evaluation.report import write_report
from helpers.evaluation.results import Control, Report
from helpers.evaluation.verdict import verdict
from helpers.files.hub import NameOrPath
from helpers.files.output import check_output, resume_folder
from helpers.initializers.calibrated.budget import Budget
from helpers.initializers.interface import Initializer
from helpers.model.device import Hardware
from helpers.model.loading import auto_class_name, load_on
from helpers.model.pace import Pace
from helpers.steps.control import initialization_seconds, train_control
from helpers.steps.evaluate import evaluate_all, evaluate_both
from helpers.steps.expand import expand_checkpoint
from helpers.steps.model_card import write_card
from helpers.steps.processes import Say, on_main_process, shared_output
from helpers.steps.run_inputs import RunInputs
from helpers.steps.time_budget import REPORT_SECONDS
from helpers.steps.train import train_into
from helpers.tokens.loading import load_tokenizer
from helpers.tokens.marks import KeepMarks
from helpers.tokens.summary import describe_compression
from helpers.training import distributed
from helpers.training.plan import Plan


def run(
    model: NameOrPath,
    corpus: CorpusLike,
    out: NameOrPath,
    *,
    new_tokens: int | None = None,
    words: NameOrPath | None = None,
    keep: CorpusLike | None = None,
    keep_marks: KeepMarks = None,
    init: str | Initializer | None = None,
    budget: Budget | None = None,
    untie: bool = False,
    replay: CorpusLike | None = None,
    plan: Plan | None = None,
    hardware: Hardware | None = None,
    original: CorpusLike | None = None,
    task: NameOrPath | None = None,
    original_task: NameOrPath | None = None,
    eval_bytes: int | None = None,
    control: bool = False,
    seed: int = 0,
    began: float | None = None,
    say: Say | None = None,
) -> Report:
    """Learn new tokens, initialize their embeddings, continue pretraining, and evaluate.

    Repeat a stopped call to resume it.

    Args:
        model: The base model: a folder, a Hub id or `tiny`.
        corpus: Target-language text: a `Corpus`, or the sources of one. The tokenizer and the model
            learn from its training set, and are evaluated on its held-out set.
        out: A new or empty folder, which gets `model/`, `report.json` and `report.html`.
        new_tokens: How many tokens to learn. The default is one for every 125 bytes of the corpus,
            but at most 24,000 or the base's size. With 0, only `words` are added.
        words: A file of words and special tokens to add on top of those, one per line.
        keep: Text whose tokenization must not change.
        keep_marks: Whether to keep the combining marks of the target's script with their letters.
            By default they are kept if that clearly helps. `"all"` covers every mark.
        init: How to initialize the new embeddings: `"calibrated"`, which is the default, a name in
            `INITIALIZERS`, or a function `(layout, old, seed) -> NewRows`.
        budget: How long a data-driven initializer works. By default it takes at most twice as many
            steps as `plan.steps`, or a fifth of `plan.minutes`.
        untie: Whether to give a model with tied embeddings an LM head of its own.
        replay: Original-language text to mix in against catastrophic forgetting. By default, text
            is sampled from the model before training.
        plan: The training stages, steps and batch shape. The default suits the model and fits the
            memory.
        hardware: The device, the precision and the memory to use.
        original: Text on whose held-out set forgetting is measured. The default is `replay`, or
            else the built-in `en`. If it is the replay, the built-in `en-docs` is scored too.
        task: A JSONL file of multiple-choice questions in the target language. By default the task
            is to pick the true continuation of a passage out of two.
        original_task: The same for the original language.
        eval_bytes: How much held-out text is scored in each language. The default is 20,000, or
            less if that would take over a fifth of `plan.minutes`.
        control: Whether to train the unexpanded model too, into `control/`, for as long as
            initialization and training took. That time comes on top of `plan.minutes`.
        seed: Seeds the initializer and training.
        began: The `time.perf_counter` time from which `plan.minutes` count. The default is now.
        say: A function, such as `print`, that receives progress lines. It also turns progress bars
            on.

    Returns:
        The report. Under `torchrun`, every process but the main one gets an empty dictionary.
    """
    began = began or perf_counter()
    check_output(out, resumes=True)
    inputs = RunInputs(
        model,
        corpus,
        new_tokens=new_tokens,
        words=words,
        keep=keep,
        keep_marks=keep_marks,
        init=init,
        budget=budget,
        untie=untie,
        replay=replay,
        plan=plan,
        hardware=hardware,
        original=original,
        task=task,
        original_task=original_task,
        eval_bytes=eval_bytes,
        control=control,
        seed=seed,
    )
    source, hardware, saved = inputs.source, inputs.training.hardware, resume_folder(out)
    tell, progress, deadline = on_main_process(say), say is not None, None
    with shared_output(out, [source.folder], hardware) as folder:
        inputs.require_memory()
        grown, untrained, trained = (folder / name for name in ("tokenizer", "untrained", "model"))
        initializing = 0.0
        if distributed.is_main():
            tell("1/4 Learning new tokens")
            tokenizer = inputs.write_tokenizer(grown)
            for note in (*tokenizer["notes"], *describe_compression(tokenizer)):
                tell(note)

            tell(f"2/4 Initializing the embeddings of {tokenizer['added']:,} new tokens")
            expanding = perf_counter()
            expand_checkpoint(
                source,
                grown,
                untrained,
                init=inputs.initializer,
                corpus=inputs.texts["target"] if inputs.fitted else None,
                budget=inputs.budget,
                hardware=hardware,
                seed=seed,
                untie=untie,
                saved=saved,
                progress=progress,
            )
            initializing = perf_counter() - expanding
            if minutes := inputs.training.plan.minutes:
                deadline = began + 60 * minutes - _time_to_evaluate(inputs, untrained)

        tell("3/4 Continuing pretraining")
        if (left := distributed.from_main(deadline and deadline - perf_counter())) is not None:
            deadline = perf_counter() + left
        start = Checkpoint.open(untrained)
        initializing = initialization_seconds(saved, untrained, initializing)
        training, seconds = train_into(trained, saved, start, inputs.training, deadline, say)
        if control:
            tell("Training the control, which is the base model with no new tokens, for as long")
            given = folder / "control", saved, source, inputs.training, training
            control_training, limit = train_control(*given, initializing + seconds, say)
        if not distributed.is_main():
            return cast(Report, {})
        for scratch in (grown, untrained):
            shutil.rmtree(scratch)

        tell(f"4/4 Evaluating {'all three' if control else 'both'} models on the held-out set")
        base, expanded, change = evaluate_both(model, trained, inputs.eval_sets, hardware, progress)
        rival = None
        if control:
            scores = evaluate_all(folder / "control", inputs.eval_sets, hardware, progress)
            rival = Control(
                scores=scores,
                change=compare(scores, expanded),
                seconds=limit,
                training=control_training,
            )
        judged = verdict(base, expanded, change, training, rival)
        report = Report(
            format=2,
            model=printable(str(model)),
            text={role: str(text) for role, text in inputs.texts.items()},
            change=change,
            outcome=judged.outcome,
            verdict=str(judged),
            next_step=judged.next_step,
            tokenizer=tokenizer,
            initializer=inputs.initializer.name,
            base=base,
            expanded=expanded,
            training=training,
        )
        if rival:
            report["control"] = rival
        write_card(trained, source.folder, report=report)
        write_report(folder, report, judged, str(Path(out, "model")), auto_class_name(trained))
    return report


def _time_to_evaluate(inputs: RunInputs, expanded: Path) -> float:
    """The seconds to leave for all that comes after training."""
    began = perf_counter()
    tokenizers = load_tokenizer(inputs.source.folder), load_tokenizer(expanded)
    model = load_on(inputs.training.hardware, expanded)
    loading = perf_counter() - began
    return inputs.fit_evaluation(tokenizers, Pace.of(model)) + 2 * loading + REPORT_SECONDS

"""The whole job: tokenizer, rows, training, evaluation and a report."""

import shutil
from typing import Any

from helpers.calibration.budget import Budget
from helpers.calibration.initializer import Calibrated
from helpers.checkpoint.folder import Checkpoint
from helpers.checkpoint.surgery import expand_checkpoint
from helpers.corpus import Text, as_corpus
from helpers.errors import VocabError
from helpers.evaluation.job import compare, prepare, sit_all
from helpers.evaluation.report import write_report
from helpers.folders import check_target, saved_work
from helpers.names import Name, default_original, install_hint
from helpers.rows.initializers import Initializer, find_initializer
from helpers.tokens.job import write_tokenizer
from helpers.tokens.vocabulary import Vocabulary
from helpers.training import processes
from helpers.training.job import Say, train_into
from helpers.training.plan import Plan

EVAL_BYTES = 20_000


def run(
    model: Name,
    corpus: Text,
    out: Name,
    *,
    new_tokens: int | None = None,
    words: Name | None = None,
    keep: Text | None = None,
    init: str | Initializer = "calibrated",
    budget: Budget | None = None,
    untie: bool = False,
    replay: Text | None = None,
    plan: Plan | None = None,
    original: Text | None = None,
    task: Name | None = None,
    original_task: Name | None = None,
    eval_bytes: int = EVAL_BYTES,
    seed: int = 0,
    say: Say | None = None,
) -> dict[str, Any]:
    """Write `out/model`, `out/report.json` and `out/report.html`, and return the report.

    The original language is measured on held-out text of `original`, or else of `replay`, or else
    of `en`. `budget` is calibration's; by default it takes at most twice `plan.steps`. A run that
    was cut short resumes. Of several processes, only the main one returns a report.
    """
    check_target(out)
    plan = plan or Plan()
    if init != "calibrated":
        find_initializer(init)
        if budget:
            raise VocabError(f"Only 'calibrated' takes steps or seconds; '{init}' does not.")
    tell = say if say and processes.is_main() else lambda line: None
    progress = say is not None
    if not (original := original or replay or default_original()):
        raise VocabError(
            "Forgetting is measured on original-language text; give --original or --replay, or for "
            f"the built-in English {install_hint('course')}."
        )
    texts = {"target": as_corpus(corpus), "original": as_corpus(original)}
    exams = {
        "target": prepare(texts["target"], task, eval_bytes, held_out=True),
        "original": prepare(texts["original"], original_task, eval_bytes, held_out=True),
    }
    replayed = None if replay is None else as_corpus(replay)
    if replayed:
        next(replayed.documents())  # fail now if it cannot be read
    source = Checkpoint.open(model)
    with processes.staged_together(out, [source.folder]) as folder:
        grown, untrained = folder / "tokenizer", folder / "untrained"
        if processes.is_main():
            tell("1/4 Learning new tokens")
            tokenizer = write_tokenizer(
                source.folder,
                texts["target"],
                grown,
                new_tokens=new_tokens,
                words=words,
                keep=keep,
                original=texts["original"],
                encoding=texts["target"].encoding,
            )
            for note in tokenizer["notes"]:
                tell(note)
            tell(f"2/4 Giving {tokenizer['added']:,} new tokens their rows")
            old, new = Vocabulary.of(source.folder), Vocabulary.of(grown)
            if init == "calibrated":
                init = Calibrated(
                    source.folder,
                    old,
                    new,
                    texts["target"].train(),
                    budget or Budget(at_most=plan.steps and 2 * plan.steps),
                    saved=saved_work(out),
                    progress=progress,
                )
            expansion = expand_checkpoint(
                source,
                new,
                untrained,
                old_tokenizer=old,
                init=init,
                seed=seed,
                untie=untie,
                progress=progress,
            )
            del old, new, init
        processes.wait_for_all()
        tell("3/4 Training")
        start = Checkpoint.open(untrained)
        training = train_into(
            folder / "model",
            saved_work(out),
            start,
            texts["target"],
            replayed,
            plan,
            seed,
            say,
        )
        if not processes.is_main():
            return {}
        for scratch in (grown, untrained):
            shutil.rmtree(scratch)
        tell("4/4 Evaluating both models on held-out text")
        base = sit_all(source.folder, exams, progress)
        expanded = sit_all(folder / "model", exams, progress)
        report = {
            "format": 1,
            "model": str(model),
            "text": {language: str(text) for language, text in texts.items()},
            **compare(base, expanded),
            "tokenizer": tokenizer,
            "initializer": expansion.initializer,
            "base": base,
            "expanded": expanded,
            "training": training,
        }
        write_report(folder, report)
    return report

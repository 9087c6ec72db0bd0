"""`run --control`: train the unexpanded model for as long as the expanded one was worked on."""

from dataclasses import replace
from pathlib import Path
from time import perf_counter

from helpers.checkpoint.reader import Checkpoint
from helpers.steps.processes import Say
from helpers.steps.train import train_into
from helpers.steps.training_setup import TrainingInputs
from helpers.training import resume
from helpers.training.plan import Plan
from helpers.training.record import TrainingRecord


def initialization_seconds(saved: Path, expanded: Path, seconds: float) -> int:
    """How long initialization took the first time, since a resumed run reads its result back."""
    name = resume.short_hash((expanded / "expansion.json").read_bytes())
    return resume.decided_once(saved / f"seconds-{name}.json", round(seconds))


def train_control(
    folder: Path,
    saved: Path,
    base: Checkpoint,
    inputs: TrainingInputs,
    expanded: TrainingRecord,
    seconds: float,
    say: Say | None,
) -> tuple[TrainingRecord, int]:
    """Train `base` into `folder` for about `seconds`, and return its record and its time limit."""
    own = saved.with_name(f"control-{resume.short_hash(repr(expanded).encode())}")
    limit = resume.decided_once(own / "seconds.json", max(1, round(seconds)))
    inputs = replace(inputs, plan=control_plan(inputs.plan, expanded, limit / 60))
    return train_into(folder, own, base, inputs, perf_counter() + limit, say)[0], limit


def control_plan(plan: Plan, expanded: TrainingRecord, minutes: float) -> Plan:
    """The expanded model's stages less embedding warm-up, with the settings that the user gave.

    The others take the control's own defaults, since those of a calibrated model would hinder it.
    """
    given = plan.given_settings() or [{"trains": each["trains"]} for each in expanded["stages"]]
    stages = [
        f"{stage['trains']}:"
        + ",".join(f"{k}={v}" for k, v in stage.items() if k not in ("trains", "steps"))
        for stage in given
        if stage["trains"] != "new_rows"
    ]
    return replace(plan, stages=stages or None, steps=None, minutes=minutes)

"""The reference run, and an unexpanded control that trains for as long.

python benchmarks/reference.py OUT STEPS CONTROL_STEPS

The first is `vocabx run --replay en --new-tokens 2000`, in two stages. Times are printed; choose
CONTROL_STEPS so that the control has as long as calibration and training took together.
"""

import sys
import time
from pathlib import Path

import helpers
from helpers.course.real_results import record
from helpers.evaluation.eval_set import compare
from helpers.evaluation.table import table_rows, text_table
from helpers.files.json_io import write_json
from helpers.steps.evaluate import evaluate_all, read_eval_set
from helpers.steps.run_inputs import EVAL_BYTES

MODEL = "HuggingFaceTB/SmolLM2-135M"


def main(out: Path, steps: int, control_steps: int) -> None:
    marks: dict[str, float] = {}

    def note(line: str) -> None:
        marks[line[:3]] = time.perf_counter()

    stages = [f"{stage}:row_lr=0.0024" for stage in ("new_rows", "everything")]
    began, plan = time.perf_counter(), helpers.Plan(stages, steps)
    report = helpers.run(
        MODEL, "zh", out / "expanded", new_tokens=2000, replay="en", plan=plan, say=note
    )
    ended, plan = time.perf_counter(), helpers.Plan(steps=control_steps)
    print(f"expanded: {(ended - began) / 60:.1f} min in all")
    helpers.train_checkpoint(MODEL, "zh", out / "control", replay="en", plan=plan)
    minutes = {"base": 0.0, "expanded": (marks["4/4"] - marks["2/4"]) / 60}
    minutes["control"] = (time.perf_counter() - ended) / 60

    roles = ("target", "original")
    sets = {role: read_eval_set(report["text"][role], None, EVAL_BYTES, True) for role in roles}
    control = evaluate_all(out / "control", sets, helpers.Hardware(), progress=False)
    base, expanded = (
        {role: each[role] for role in roles} for each in (report["base"], report["expanded"])
    )
    results = {"base": base, "expanded": expanded, "control": control}
    against_control = compare(control, report["expanded"])
    write_json(out / "results.json", results | {"against_control": against_control})
    print(text_table(table_rows(results)))
    print("expanded against the control:", against_control["target"])
    print("minutes of calibration and training:", minutes)
    rows = {
        name: {
            "Chinese bits per byte": round(each["target"]["bits_per_byte"], 3),
            "English bits per byte": round(each["original"]["bits_per_byte"], 3),
            "Chinese tokens": each["target"]["tokens"],
            "minutes": round(minutes[name], 1),
        }
        for name, each in results.items()
    }
    caption = "SmolLM2-135M with 2,000 Chinese tokens, beside a control that trained as long."
    record(
        "reference", caption, f"python benchmarks/reference.py OUT {steps} {control_steps}", rows
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))

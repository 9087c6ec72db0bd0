"""The reference run, and an unexpanded control that trains for as long.

python benchmarks/reference.py OUT STEPS CONTROL_STEPS

The first is `vocabx run --replay en --new-tokens 2000 --steps STEPS`. Times are printed; choose
CONTROL_STEPS so that the control has as long as calibration and training took together.
"""

import sys
import time
from pathlib import Path

import helpers
from helpers.evaluation.job import compare, prepare, sit_all
from helpers.evaluation.verdict import table_rows, text_table
from helpers.folders import write_json
from helpers.pipeline import EVAL_BYTES

MODEL = "HuggingFaceTB/SmolLM2-135M"


def main(out: Path, steps: int, control_steps: int) -> None:
    marks: dict[str, float] = {}

    def note(line: str) -> None:
        marks[line[:3]] = time.perf_counter()

    began, plan = time.perf_counter(), helpers.Plan(steps=steps)
    report = helpers.run(
        MODEL, "zh", out / "expanded", new_tokens=2000, replay="en", plan=plan, say=note
    )
    ended, plan = time.perf_counter(), helpers.Plan(steps=control_steps)
    print(f"expanded: {(ended - began) / 60:.1f} min in all")
    print(f"calibration and training: {(marks['4/4'] - marks['2/4']) / 60:.1f} min", flush=True)
    helpers.train_checkpoint(MODEL, "zh", out / "control", replay="en", plan=plan)
    print(f"control's training: {(time.perf_counter() - ended) / 60:.1f} min", flush=True)

    exams = {name: prepare(text, None, EVAL_BYTES, True) for name, text in report["text"].items()}
    control = sit_all(out / "control", exams, progress=False)
    results = {"base": report["base"], "expanded": report["expanded"], "control": control}
    against_control = compare(control, report["expanded"])["change"]
    write_json(out / "results.json", results | {"against_control": against_control})
    print(text_table(table_rows(results)))
    print("expanded against the control:", against_control["target"])


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))

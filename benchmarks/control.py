"""Expanded models beside a control that trained as long, on more text than a report scores.

python benchmarks/control.py CORPUS ENGLISH BASE CONTROL MODEL [MODEL...]

It scores 100 KB of the corpus's held-out set, and 30 KB of the file ENGLISH, which should be of
another kind than the replay. The models come from `vocabx run --control`. Scores are kept in
outputs/scores, so a model can be added later at the cost of scoring it alone. Those of the first
MODEL are recorded for the lessons.
"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import cast

import helpers
from helpers.course.real_results import record
from helpers.evaluation.eval_set import compare
from helpers.evaluation.languages import language_name
from helpers.evaluation.results import Results
from helpers.evaluation.table import table_rows, text_table
from helpers.files.json_io import read_json, write_json
from helpers.steps.evaluate import evaluate_all, read_eval_set
from helpers.training.resume import short_hash


def scores(model: str, sets: dict[str, helpers.EvalSet]) -> Results:
    weights = [(each, each.stat().st_mtime) for each in helpers.model_folder(model).iterdir()]
    name = short_hash(repr((sorted(weights), [each.texts for each in sets.values()])).encode())
    if not (file := Path("outputs/scores", f"{name}.json")).exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        write_json(file, evaluate_all(model, sets, helpers.Hardware(), progress=False))
    return cast(Results, read_json(file))


def row(results: Results, language: str) -> dict[str, float]:
    return {
        f"{language} bits per byte": round(results["target"]["bits_per_byte"], 3),
        "English bits per byte": round(results["original"]["bits_per_byte"], 3),
        f"{language} tokens": results["target"]["tokens"],
    }


def main(corpus: str, english: str, base: str, control: str, *models: str) -> None:
    sets = {
        "target": read_eval_set(corpus, None, 100_000, held_out=True),
        "original": read_eval_set(english, None, 30_000, held_out=False),
    }
    sets = {role: replace(each, items=[], generates=False) for role, each in sets.items()}
    pairs = [(base, control), *((other, model) for model in models for other in (base, control))]
    for pair in pairs:
        columns = {name: scores(name, sets) for name in pair}
        before, after = columns.values()
        print(text_table(table_rows(columns, compare(before, after))), end="\n\n", flush=True)

    language = language_name(" ".join(sets["target"].texts))
    results = {"base": base, "expanded": models[0], "control": control}
    rows = {label: row(scores(name, sets), language) for label, name in results.items()}
    added = len(helpers.Layout.between(base, models[0]).new_ids)
    caption = f"{Path(base).name} with {added:,} {language} tokens, beside its control."
    record(f"control, {language}", caption, "python benchmarks/control.py", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])

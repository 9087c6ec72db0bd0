"""One function for each command: call the library and print what it returns."""

import json
import sys
import textwrap
from argparse import Namespace
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import helpers
from helpers.data.built_in import default_original
from helpers.errors import VocabError
from helpers.evaluation.results import Change, Results
from helpers.evaluation.table import control_rows, table_rows, text_table
from helpers.files.output import check_output
from helpers.steps.estimate import describe_estimate
from helpers.tokens.summary import curve_rows, describe_compression
lazy from helpers.training.distributed import is_main

_TEXTS = ("corpus", "replay", "original", "keep", "mix")


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _given(arguments: Namespace, names: str) -> dict[str, Any]:
    """The named options that were given, with text files as corpora."""
    values = {name: getattr(arguments, name) for name in names.split()}
    return {
        name: _corpus(arguments, name) if name in _TEXTS else value
        for name, value in values.items()
        if value is not None
    }


def _corpus(arguments: Namespace, name: str) -> helpers.Corpus:
    encoding = arguments.encoding if name == "corpus" else arguments.other_encoding
    return helpers.Corpus(getattr(arguments, name), arguments.field, encoding, arguments.document)


def _say_what_was_read(options: dict[str, Any]) -> None:
    for name in _TEXTS:
        if name in options:
            say(options[name].summary())


def _plan(arguments: Namespace) -> helpers.Plan:
    return helpers.Plan(**_given(arguments, " ".join(f.name for f in fields(helpers.Plan))))


def _budget(arguments: Namespace) -> helpers.Budget | None:
    given = arguments.init_steps, arguments.init_seconds
    return None if given == (None, None) else helpers.Budget(*given)


def _hardware(arguments: Namespace) -> helpers.Hardware | None:
    given = arguments.device, arguments.precision, getattr(arguments, "max_memory", None)
    return helpers.Hardware(*given) if any(each is not None for each in given) else None


def _is_dry_run(arguments: Namespace) -> bool:
    """Check `--out` as the real command would, though a dry run needs none."""
    if arguments.out is not None:
        check_output(arguments.out, resumes=True)
    elif not arguments.dry_run:
        raise VocabError("Give --out, a new or empty folder for the result.")
    return arguments.dry_run


def _print_estimate(estimate: helpers.Estimate) -> None:

    if is_main():
        print(f"{describe_estimate(estimate)}\n\nThis was a dry run, and nothing was written.")


def run(arguments: Namespace) -> None:
    arguments.corpus = arguments.corpus or ["zh"]
    options = _given(
        arguments,
        "model corpus new_tokens words keep keep_marks init untie replay original task "
        "original_task eval_bytes control seed began",
    )
    dry_run = _is_dry_run(arguments)
    options.update(plan=_plan(arguments), budget=_budget(arguments), hardware=_hardware(arguments))
    if dry_run:
        _print_estimate(helpers.estimate_run(**options))
    elif report := helpers.run(out=arguments.out, say=say, **options):
        _print_results({"before": report["base"], "after": report["expanded"]}, report["change"])
        if control := report.get("control"):
            print(f"\n{text_table(control_rows(control, report['expanded']))}")
        _print_verdict(report["verdict"], report["next_step"])
        print()
        print(f"Model:  {Path(arguments.out, 'model')}")
        print(f"Report: {Path(arguments.out, 'report.html')}")


def tokenizer(arguments: Namespace) -> None:
    arguments.original = arguments.original or default_original()
    options = _given(
        arguments,
        "model corpus out new_tokens words second_model keep mix mix_weight ascii_tokens "
        "keep_marks original max_bytes",
    )
    summary = helpers.write_tokenizer(
        **(options if "corpus" in options else {**options, "corpus": None})
    )
    _say_what_was_read(options)
    print(f"Added {summary['added']:,} tokens to {summary['old_size']:,}.")
    for note in (*summary["notes"], *describe_compression(summary)):
        print(note)
    if summary["curve"]:
        print(f"\n{text_table(curve_rows(summary['curve']))}\n")
    if (changed := summary["original_changed"]) is not None:
        print(f"Original-language passages that are now tokenized differently: {changed:.1%}.")
    print(f"Tokenizer: {arguments.out}")


def expand(arguments: Namespace) -> None:
    options = _given(
        arguments,
        "old_model new_tokenizer new_model old_tokenizer init corpus seed untie "
        "pad_to_multiple_of max_shard_size num_shards hard_links",
    )
    expansion = helpers.expand_checkpoint(
        budget=_budget(arguments),
        hardware=_hardware(arguments),
        file_format=arguments.format or "safetensors",
        plots=bool(arguments.save_embedding_plots),
        progress=True,
        **options,
    )
    _say_what_was_read(options)
    _print_expansion(expansion, arguments.new_model)


def mistral(arguments: Namespace) -> None:
    source, target = arguments.original_model_ckpt, arguments.extended_model_ckpt
    options = _given(arguments, "init seed tokenizer")
    _print_expansion(helpers.extend_mistral(source, target, progress=True, **options), target)


def _print_expansion(expansion: helpers.Expansion, folder: str) -> None:
    layout = expansion.layout
    how = expansion.initializer + ("" if expansion.steps is None else f", {expansion.steps} steps")
    print(f"{layout.old_size:,} tokens became {layout.new_size:,} ({how}).")
    print(f"Model: {folder}")


def audit(arguments: Namespace) -> int:
    findings = helpers.audit(arguments.model, arguments.base)
    faults = sum(finding.level == "fault" for finding in findings)
    if arguments.json:
        print(json.dumps({"faults": faults, "findings": list(map(asdict, findings))}, indent=2))
    else:
        for finding in findings:
            print(finding, end="\n\n")
        print(f"Faults: {faults}. Notes: {len(findings) - faults}.")
    return 1 if faults else 0


def train(arguments: Namespace) -> None:

    options, dry_run = _given(arguments, "model corpus replay seed began"), _is_dry_run(arguments)
    options.update(plan=_plan(arguments), hardware=_hardware(arguments))
    if dry_run:
        _print_estimate(helpers.estimate_training(**options))
        return
    record = helpers.train_checkpoint(out=arguments.out, say=say, **options)
    if is_main():
        for stage in record["stages"]:
            first, last = stage["loss"][0], stage["loss"][-1]
            steps = f"{stage['steps']} step{'s' * (stage['steps'] != 1)}"
            print(f"{stage['trains']}: {steps}, loss {first:.2f} to {last:.2f}")
        print(f"Model: {arguments.out}")


def evaluate(arguments: Namespace) -> None:
    options = _given(arguments, "model corpus base original task original_task held_out max_bytes")
    result = helpers.evaluate(hardware=_hardware(arguments), progress=True, **options)
    _say_what_was_read(options)
    if arguments.json:
        print(json.dumps(result, indent=2))
        return
    columns: dict[str, Results] = {}
    for name, each in (("base", result.get("base")), ("model", result)):
        if each:
            columns[name] = {"target": each}
            if "original" in each:
                columns[name]["original"] = each["original"]
    _print_results(columns, result.get("change"))
    print(f"Scored {result['bytes']:,} bytes{', a random sample' * result['sampled']}.")
    if "verdict" in result:
        _print_verdict(result["verdict"], result["next_step"])


def export(arguments: Namespace) -> None:
    file = helpers.export_gguf(**_given(arguments, "model out quantize"), progress=True)
    print(f"GGUF:      {file} ({file.stat().st_size / 1e6:,.0f} MB)")
    print(f"Modelfile: {file.with_name('Modelfile')}")


def _print_results(columns: dict[str, Results], changes: dict[str, Change] | None) -> None:
    print(text_table(table_rows(columns, changes)))
    languages = [
        f"{role}: {each['language']}" for role, each in next(iter(columns.values())).items()
    ]
    print(f"\n{'; '.join(languages)}. Brackets hold 95% intervals. Lower bits per byte is better.")


def _print_verdict(verdict: str, next_step: str) -> None:
    print(f"\n{textwrap.fill(verdict, 100)}\n\n{textwrap.fill(f'Next: {next_step}', 100)}")

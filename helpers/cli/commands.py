"""One function for each command: call the library and print what it returns."""

import json
import sys
from argparse import Namespace
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import helpers
from helpers.errors import VocabError
from helpers.evaluation.verdict import table_rows, text_table
from helpers.folders import check_target
from helpers.names import default_original

_TEXTS = ("corpus", "replay", "original", "keep", "mix")


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _given(arguments: Namespace, names: str) -> dict[str, Any]:
    """The named options that were given, with text files as corpora."""
    values = {name: getattr(arguments, name) for name in names.split()}
    return {
        name: helpers.Corpus(value, arguments.field, arguments.encoding)
        if name in _TEXTS
        else value
        for name, value in values.items()
        if value is not None
    }


def _plan(arguments: Namespace) -> Any:
    return helpers.Plan(**_given(arguments, " ".join(f.name for f in fields(helpers.Plan))))


def _budget(arguments: Namespace) -> Any:
    given = arguments.init_steps, arguments.init_seconds
    return None if given == (None, None) else helpers.Budget(*given)


def run(arguments: Namespace) -> None:
    arguments.corpus = arguments.corpus or ["zh"]
    options = _given(
        arguments,
        "model corpus out new_tokens words keep init untie replay original task original_task "
        "eval_bytes seed",
    )
    if report := helpers.run(plan=_plan(arguments), budget=_budget(arguments), say=say, **options):
        print(text_table(table_rows({"before": report["base"], "after": report["expanded"]})))
        print(f"\n{report['verdict']}\n")
        print(f"Model:  {Path(arguments.out, 'model')}")
        print(f"Report: {Path(arguments.out, 'report.html')}")


def tokenizer(arguments: Namespace) -> None:
    arguments.original = arguments.original or default_original()
    options = _given(
        arguments,
        "model corpus out new_tokens words second_model keep mix mix_weight ascii_tokens "
        "original max_bytes encoding",
    )
    summary = helpers.write_tokenizer(**{"corpus": None} | options)
    print(f"Added {summary['added']:,} tokens to {summary['old_size']:,}.")
    for note in summary["notes"]:
        print(note)
    if summary["held_out"]:
        before, after = summary["held_out"].values()
        print(
            f"Held-out text: {before:,} tokens, now {after:,} ({before / after:.2f} times fewer)."
        )
    if summary["original_changed"] is not None:
        print(f"Original-language passages now cut differently: {summary['original_changed']:.1%}.")
    print(f"Tokenizer: {arguments.out}")


def expand(arguments: Namespace) -> None:
    options = _given(
        arguments,
        "old_model new_tokenizer new_model old_tokenizer init seed untie pad_to_multiple_of "
        "max_shard_size num_shards hard_links",
    )
    if arguments.corpus and arguments.init in (None, "calibrated"):
        check_target(arguments.new_model)
        options["init"] = helpers.Calibrated(
            arguments.old_model,
            arguments.old_tokenizer or arguments.old_model,
            arguments.new_tokenizer,
            _given(arguments, "corpus")["corpus"].train(),
            _budget(arguments),
            progress=True,
        )
    elif arguments.corpus or _budget(arguments):
        raise VocabError(
            "--corpus, --init-steps and --init-seconds are for --init calibrated, which needs "
            "--corpus."
        )
    expansion = helpers.expand_checkpoint(
        file_format=arguments.format or "safetensors",
        plots=bool(arguments.save_embedding_plots),
        progress=True,
        **options,
    )
    _print_expansion(expansion, arguments.new_model)


def mistral(arguments: Namespace) -> None:
    source, target = arguments.original_model_ckpt, arguments.extended_model_ckpt
    options = _given(arguments, "init seed tokenizer")
    _print_expansion(helpers.extend_mistral(source, target, progress=True, **options), target)


def _print_expansion(expansion: Any, folder: str) -> None:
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
    from helpers.training.processes import is_main

    options = _given(arguments, "model corpus out replay seed")
    record = helpers.train_checkpoint(plan=_plan(arguments), say=say, **options)
    if is_main():
        for stage in record["stages"]:
            first, last = stage["loss"][0], stage["loss"][-1]
            print(f"{stage['trains']}: {stage['steps']} steps, loss {first:.2f} to {last:.2f}")
        print(f"Model: {arguments.out}")


def evaluate(arguments: Namespace) -> None:
    options = _given(arguments, "model corpus base original task original_task held_out max_bytes")
    result = helpers.evaluate(progress=True, **options)
    if arguments.json:
        print(json.dumps(result, indent=2))
        return
    sittings = {"base": result.get("base"), "model": result}
    columns = {
        name: {"target": each} | ({"original": each["original"]} if "original" in each else {})
        for name, each in sittings.items()
        if each
    }
    print(text_table(table_rows(columns)))
    print(f"\nScored {result['bytes']:,} bytes{', an even sample' * result['sampled']}.")
    if "verdict" in result:
        print(result["verdict"])

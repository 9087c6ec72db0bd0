"""Every flag of `vocabx`. An option that is left out keeps the library's default."""

import argparse
from typing import Any

MODEL = "a folder, a Hugging Face Hub id, or 'tiny'"
TEXT = (
    "files (.txt, .md, .jsonl, .json, .csv, .tsv or .parquet, perhaps compressed), folders, a Hub "
    "data set, or 'zh', 'zh-reviews' or 'en'"
)
OUT = "a new or empty folder"
UNTIE = "give a model with tied embeddings an LM head of its own"
INIT = (
    "mean_of_pieces (the subword mean), asymmetric, global_mean, "
    "matched_normal, normal (std 0.02), scaled_normal "
    "(variance 1/dim), standard_normal or zeros"
)
FILES: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "F"}
NUMBER: dict[str, Any] = {"type": int, "metavar": "N"}


def _truth(word: str) -> bool:
    if word.lower() not in ("true", "false", "yes", "no", "1", "0"):
        raise argparse.ArgumentTypeError(f"'{word}' is neither true nor false")
    return word.lower() in ("true", "yes", "1")


def _truth_or_all(word: str) -> bool | str:
    return "all" if word.lower() == "all" else _truth(word)


def _seed(word: str) -> int:
    if not word.isdecimal() or int(word) >= 2**32:
        raise argparse.ArgumentTypeError(f"'{word}' is not a whole number from 0 to 2**32 - 1")
    return int(word)


SEED: dict[str, Any] = {"type": _seed, "metavar": "N"}
TRUTH: dict[str, Any] = {"type": _truth, "nargs": "?", "const": True, "metavar": "true|false"}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("vocabx", description="Expand a language model's vocabulary.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for define in (_run, _tokenizer, _expand, _mistral, _audit, _train, _evaluate, _export):
        summary = define.__doc__
        command = commands.add_parser(
            define.__name__[1:], help=summary, description=summary, allow_abbrev=False
        )
        define(command.add_argument)
    return parser


def _run(add: Any) -> None:
    """Learn new tokens, initialize their embeddings, train, evaluate and write a report."""
    add("--model", default="tiny", metavar="M", help=f"{MODEL} (default: tiny)")
    add("--corpus", **FILES, help=f"target-language text: {TEXT} (default: zh)")
    add("--out", metavar="DIR", help=f"{OUT}; the model goes in DIR/model")
    _token_flags(add)
    _init_flags(add, "calibrated")
    add("--untie", action="store_true", help=UNTIE)
    _training_flags(add)
    add("--control", action="store_true", help="also train the unexpanded model, for as long again")
    add("--original", **FILES, help="text to measure forgetting on (default: --replay, else en)")
    _task_flags(add)
    add("--eval-bytes", **NUMBER, help="bytes of each held-out set to score (default: 20000)")
    _text_flags(add)


def _tokenizer(add: Any) -> None:
    """Add tokens to a BPE tokenizer, keeping every old id."""
    add("--model", required=True, metavar="M", help=f"{MODEL}; or a tokenizer file")
    add("--corpus", **FILES, help=f"text to learn tokens from: {TEXT}")
    add("--out", required=True, metavar="DIR", help=OUT)
    _token_flags(add)
    add("--second-model", metavar="F", help="a SentencePiece model whose tokens to merge in")
    add("--mix", **FILES, help="original-language text to learn from as well")
    add("--mix-weight", type=float, metavar="W", help="its share of the pair counts (default: 0.2)")
    add("--ascii-tokens", **TRUTH, help="learn all-ASCII tokens (default: Latin script or --mix)")
    add(
        "--original",
        **FILES,
        help="report how much of this text is tokenized differently (default: en)",
    )
    add(
        "--max-bytes", **NUMBER, help="sample a larger corpus down to this size (default: 20000000)"
    )
    _text_flags(add)


def _expand(add: Any) -> None:
    """Grow a checkpoint's embedding matrix and LM head to fit a new tokenizer."""
    add("--old-model", required=True, metavar="M", help=MODEL)
    add("--new-tokenizer", required=True, metavar="T", help="the grown tokenizer")
    add("--new-model", required=True, metavar="DIR", help=OUT)
    add("--old-tokenizer", metavar="T", help="the base tokenizer (default: the old model's own)")
    _init_flags(add, "calibrated with --corpus, else mean_of_pieces")
    add("--corpus", **FILES, help=f"text to fit the new embeddings to: {TEXT}")
    add("--seed", **SEED, help="seeds the initializer (default: 0)")
    add("--untie", action="store_true", help=UNTIE)
    add("--pad-to-multiple-of", **NUMBER, help="round the number of rows up with padding rows")
    add(
        "--max-shard-size",
        metavar="SIZE",
        help="the largest shard, such as 5GB (default: the source's shards)",
    )
    add("--format", choices=["safetensors", "bin"], help="bin is a single pytorch_model.bin")
    add("--num-shards", **NUMBER, help="optional; the source's shards, which is only checked")
    add("--hard-links", action="store_true", help="link unchanged shards instead of copying")
    add("--save-embedding-plots", **TRUTH, help="write old- and new-embeddings.png into DIR")
    _device_flags(add)
    _text_flags(add)


def _mistral(add: Any) -> None:
    """Extend a Mistral checkpoint from 32,000 tokens to v3's 32,768."""
    add("--original-model-ckpt", required=True, metavar="DIR", help="the 32,000-token model")
    add("--extended-model-ckpt", required=True, metavar="DIR", help=OUT)
    add("--init", metavar="NAME", help=f"the initializer: {INIT} (default: scaled_normal)")
    add("--seed", **SEED, help="seeds the initializer (default: 0)")
    add("--tokenizer", metavar="F", help="tokenizer.model.v3 (default: mistral-common's)")


def _audit(add: Any) -> None:
    """Check an expanded checkpoint; exit 1 if it has a fault."""
    add("--model", required=True, metavar="M", help=MODEL)
    add("--base", metavar="M", help="the model that it was expanded from")
    add("--json", action="store_true", help="print JSON")


def _train(add: Any) -> None:
    """Continue pretraining in stages, with replay. Repeat a stopped command to resume."""
    add("--model", required=True, metavar="M", help=MODEL)
    add("--corpus", **FILES, required=True, help=f"target-language text: {TEXT}")
    add("--out", metavar="DIR", help=OUT)
    _training_flags(add)
    _text_flags(add)


def _evaluate(add: Any) -> None:
    """Measure token efficiency, bits per byte, task accuracy and replies."""
    add("--model", required=True, metavar="M", help=MODEL)
    add("--corpus", **FILES, required=True, help=f"text to score: {TEXT}")
    add("--held-out", action="store_true", help="score only the held-out set")
    add("--base", metavar="M", help="a second model to compare it with")
    add("--original", **FILES, help="original-language text to score as well")
    _task_flags(add)
    add("--max-bytes", **NUMBER, help="sample a larger text down to this size (default: 100000)")
    add("--json", action="store_true", help="print JSON")
    _device_flags(add)
    _text_flags(add)


def _export(add: Any) -> None:
    """Write a model as GGUF, for llama.cpp and Ollama."""
    add("--model", required=True, metavar="M", help=MODEL)
    add("--out", required=True, metavar="DIR", help=f"{OUT}, for the file and a Modelfile")
    add(
        "--quantize",
        metavar="TYPE",
        help="Q8_0, Q5_0, Q4_0, BF16, F16 or F32 (default: the checkpoint's own type)",
    )


def _token_flags(add: Any) -> None:
    add(
        "--new-tokens",
        **NUMBER,
        help="tokens to learn, or 0 for only --words (default: up to 24000, by the corpus's size)",
    )
    add(
        "--words",
        metavar="F",
        help="also add these words, one per line; <tool> becomes a special token, and "
        "'<think> visible' one that decoding does not hide",
    )
    add("--keep", **FILES, help="text whose tokenization must not change")
    add(
        "--keep-marks",
        **TRUTH | {"type": _truth_or_all, "metavar": "true|false|all"},
        help="keep the script's combining marks, such as Thai and Hindi vowel signs, with their "
        "letters; 'all' covers every mark, and GGUF export needs 'false' (default: true where the "
        "text gains clearly)",
    )


def _init_flags(add: Any, default: str) -> None:
    add("--init", metavar="NAME", help=f"the initializer: calibrated, {INIT} (default: {default})")
    add("--init-steps", **NUMBER, help="calibration steps (default: by model and device)")
    add("--init-seconds", type=float, metavar="S", help="or calibrate for about this long")


def _training_flags(add: Any) -> None:
    add(
        "--replay",
        **FILES,
        help="original-language text to mix in against catastrophic forgetting "
        "(default: sampled from the model)",
    )
    add(
        "--replay-share",
        type=float,
        metavar="S",
        help="the share of sequences that are replay (default: 0.2)",
    )
    add("--steps", **NUMBER, help="optimizer steps in all (default: by model, device and corpus)")
    add("--minutes", type=float, metavar="N", help="or how long the whole command takes")
    add("--dry-run", action="store_true", help="print the plan, memory and time; write nothing")
    add(
        "--stages",
        nargs="+",
        metavar="STAGE",
        help="new_rows (embedding warm-up), embeddings (both whole matrices), lora or everything "
        "(full fine-tuning), each with optional settings as in lora:steps=200,body_lr=1e-4; row_lr "
        "and body_lr are the learning rates of the new embeddings and of the rest "
        "(default: new_rows everything, with lora if memory is short, and on a CPU without "
        "new_rows after calibration)",
    )
    add("--batch-size", **NUMBER, help="sequences per step, over all processes")
    add("--length", **NUMBER, help="the sequence length, in tokens")
    add("--micro-batch", **NUMBER, help="the most sequences on a device at once")
    add("--recompute", action="store_true", help="gradient checkpointing, to save memory")
    add("--shard", action="store_true", help="under torchrun, shard full fine-tuning with FSDP2")
    _device_flags(add)
    add("--max-memory", metavar="SIZE", help="plan for this much, such as 24GB (default: all free)")
    add("--report-to", nargs="+", metavar="LOGGER", help="log the losses, as to tensorboard")
    add("--keep-last", action="store_true", help="keep the last weights, not the best-validated")
    add("--seed", **SEED, help="seeds all random choices (default: 0)")


def _device_flags(add: Any) -> None:
    add("--device", metavar="NAME", help="cpu, cuda or mps (default: a GPU if there is one)")
    add(
        "--precision",
        type=str.lower,
        choices=["fp32", "bf16", "fp16"],
        help="of frozen weights and arithmetic (default: on a GPU bf16, or fp16 if it has no bf16)",
    )


def _task_flags(add: Any) -> None:
    add(
        "--task",
        metavar="F",
        help="multiple-choice questions as JSONL (default: pick the true continuation)",
    )
    add("--original-task", metavar="F", help="the same, in the original language")


def _text_flags(add: Any) -> None:
    add("--field", default="text", help="the field that holds the text (default: text)")
    add(
        "--document",
        choices=["line", "paragraph", "file"],
        help="what a document is in a text file (default: a line, unless the lines are wrapped)",
    )
    add("--encoding", default="utf-8", help="the encoding of --corpus (default: utf-8)")
    add(
        "--other-encoding",
        default="utf-8",
        help="the encoding of other text, such as --replay; word lists and tasks are always UTF-8",
    )

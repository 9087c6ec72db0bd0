"""Every command, in-memory function and lesson, on a small input and on a large one.

python benchmarks/interfaces.py CORPUS SCRATCH [commands] [functions] [lessons]

CORPUS is a text file of a few hundred KB. The large corpus is its words, shuffled into 50 MB.
Steps are few and the same at both sizes: they cost in proportion, and would hide all else.
"""

import random
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from process import VOCABX, measure

import helpers

MODEL = "distilbert/distilgpt2"
STEPS = 4
# The others are written for a Llama, or train a dozen models, and keep their default model.
LESSONS_ON_MODEL = ("00", "01", "11")


class Size(NamedTuple):
    """The large one has ten times the usual text, new tokens and scored bytes."""

    name: str
    corpus: Path
    tokens: int
    scored: int


def enlarge(source: Path, target: Path, size: int = 50_000_000) -> Path:
    words, rng = source.read_text(encoding="utf-8").split(), random.Random(0)
    with target.open("wb") as file:
        while file.tell() < size:
            file.write(" ".join(rng.choices(words, k=120)).encode() + b"\n")
    return target


def row(size: Size, name: str, seconds: float, megabytes: float) -> None:
    print(f"| {size.name} | {name} | {seconds:.2f} s | {megabytes:,.0f} MB |", flush=True)


def commands(size: Size, out: Path) -> None:
    tokenizer, expanded, trained = (out / name for name in ("tokenizer", "expanded", "trained"))
    text, tokens = ["--corpus", size.corpus], ["--new-tokens", size.tokens]
    expand = ["expand", "--old-model", MODEL, "--new-tokenizer", tokenizer, "--new-model"]
    training = [*text, "--steps", STEPS, "--out"]
    lines: dict[str, list[Any]] = {
        "--help": ["--help"],
        "tokenizer": ["tokenizer", "--model", MODEL, *text, *tokens, "--out", tokenizer],
        "expand": [*expand, expanded],
        "expand --corpus": [*expand, out / "calibrated", *text, "--init-steps", STEPS],
        "audit": ["audit", "--model", expanded, "--base", MODEL],
        "train": ["train", "--model", expanded, *training, trained],
        "evaluate": ["evaluate", "--model", trained, *text, "--max-bytes", size.scored],
        "run": ["run", "--model", MODEL, *tokens, "--eval-bytes", 2000, *training, out / "run"],
    }
    for name, words in lines.items():
        row(size, f"`vocabx {name}`", *measure(*VOCABX, *words)[:2])


def functions(size: Size, out: Path) -> None:
    def timed(name: str, call: Callable[[], Any]) -> Any:
        Path("/proc/self/clear_refs").write_text("5")  # Linux then forgets the peak so far
        began, result, ended = time.perf_counter(), call(), time.perf_counter()
        (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        row(size, f"`{name}`", ended - began, int(peak) * 1024 / 1e6)
        return result

    for name in helpers.__all__:  # imports are counted with the commands
        getattr(helpers, name)
    texts = timed("Corpus.train", lambda: list(helpers.Corpus(size.corpus).train()))
    scored = timed("sample", lambda: helpers.sample(texts, size.scored))
    model = timed("load_model", lambda: helpers.load_model(MODEL))
    old = timed("load_tokenizer", lambda: helpers.load_tokenizer(MODEL))
    timed("Vocabulary.of", lambda: helpers.Vocabulary.of(old))
    new = timed("grow_tokenizer", lambda: helpers.grow_tokenizer(old, texts, size.tokens).tokenizer)
    timed("changed_share", lambda: helpers.changed_share(old, new, scored))
    timed("count_tokens", lambda: helpers.count_tokens(new, scored))
    layout = timed("Layout.between", lambda: helpers.Layout.between(old, new))
    grown = timed("expand_model", lambda: helpers.expand_model(model, layout))
    ids = timed("pack", lambda: helpers.pack(new, texts))
    stages, batches = helpers.Plan(steps=STEPS, replay_share=0).resolve(grown, True)
    options: dict[str, Any] = {"new_ids": layout.new_ids, "batches": batches}
    timed("train_stages", lambda: helpers.train_stages(grown, stages, ids, **options))
    timed("bits_per_byte", lambda: helpers.bits_per_byte(grown, new, scored))
    timed("generate", lambda: helpers.generate(grown, new, scored[0][:20]))


def lessons(size: Size, out: Path) -> None:
    import papermill

    out.mkdir(exist_ok=True)
    for path in sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb")):
        number, known = path.name[:2], papermill.inspect_notebook(path)
        wanted = {"corpus": size.corpus, "steps": STEPS, "seeds": 1, "eval_bytes": 2000}
        wanted |= {"model": MODEL} if number in LESSONS_ON_MODEL else {}
        if "corpus" in known:
            words = [w for key, value in wanted.items() if key in known for w in ("-p", key, value)]
            words += ["-p", "output_dir", out / number]
            cost = measure(sys.executable, "-m", "papermill", path, out / path.name, *words)
            row(size, f"Lesson {number}", *cost[:2])


if __name__ == "__main__":
    corpus, scratch = map(Path, sys.argv[1:3])
    scratch.mkdir()
    large = enlarge(corpus, scratch / "large.txt")
    for each in (Size("small", corpus, 400, 2000), Size("large", large, 40_000, 200_000)):
        for part in (commands, functions, lessons):
            if part.__name__ in sys.argv[3:] or not sys.argv[3:]:
                part(each, scratch / each.name)

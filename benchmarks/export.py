"""What an exported model costs to write, and how much faster llama.cpp then generates text.

python benchmarks/export.py write SCRATCH
python benchmarks/export.py speed BASE EXPANDED CORPUS SCRATCH
python benchmarks/export.py loss EXPANDED CORPUS
"""

import shutil
import statistics
import sys
from pathlib import Path

import gguf
import torch
from process import VOCABX, measure

import helpers
from helpers.course import llama_cpp
from helpers.model.layers import lm_head


def write(scratch: str) -> None:
    model, out = Path(scratch, "model"), Path(scratch, "out")
    measure(sys.executable, Path(__file__).with_name("checkpoints.py"), "Llama 3 8B", model)
    export = *VOCABX, "export", "--model", model, "--out", out
    ways = {
        "cp": ("cp", "--recursive", "--reflink=never", model, out),
        "BF16": export,
        "Q8_0": (*export, "--quantize", "Q8_0"),
    }
    for name, command in ways.items():
        print(name, measure(*command))
        shutil.rmtree(out)


def speed(base: str, expanded: str, corpus: str, scratch: str) -> None:
    """Tokens per second, in five alternating rounds, times characters per token."""
    text = "\n".join(helpers.sample(helpers.Corpus(corpus).held_out(), 100_000))
    for kind in ("Q8_0", "Q4_0"):
        files = [
            helpers.export_gguf(model, Path(scratch, f"{kind}-{number}"), quantize=kind)
            for number, model in enumerate((base, expanded))
        ]
        lengths = [len(text) / len(llama_cpp.token_ids(file, text)) for file in files]
        rounds = [
            [llama_cpp.tokens_per_second(file, repeats=2) for file in files] for _ in range(5)
        ]
        for file, length, rates in zip(files, lengths, zip(*rounds, strict=True), strict=True):
            rate = statistics.median(rates)
            print(f"{file.name}: {rate:.1f} tokens/s, {rate * length:.0f} characters/s")
        shares = sorted(after / before for before, after in rounds)
        print(f"Compression ratio {lengths[1] / lengths[0]:.2f}, of which there arrives", end=" ")
        print(f"{shares[2]:.1%} ({shares[0]:.1%} to {shares[-1]:.1%})")


def loss(expanded: str, corpus: str) -> None:
    """Bits per byte when only the new tokens' embeddings are rounded."""
    model, tokenizer = helpers.load_model(expanded), helpers.load_tokenizer(expanded)
    record = helpers.Expansion.read(Path(expanded))
    assert record and model.config.tie_word_embeddings, "this needs an expanded, tied model"
    texts = helpers.sample(helpers.Corpus(corpus).held_out(), 30_000)
    matrix, ids = lm_head(model).weight.data, list(record.layout.new_ids)
    rows = matrix[ids].numpy()
    for name in ("F32", "Q8_0", "Q4_0"):
        kind = gguf.GGMLQuantizationType[name]
        matrix[ids] = torch.from_numpy(gguf.dequantize(gguf.quantize(rows, kind), kind))
        print(name, f"{helpers.bits_per_byte(model, tokenizer, texts):.4f}")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

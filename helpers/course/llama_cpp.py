"""Run llama.cpp's programs on a GGUF file, if they are on the PATH."""

import json
import shutil
import subprocess
from pathlib import Path

from helpers.errors import VocabError

HOW_TO_INSTALL = "install it, for example with `conda install -c conda-forge llama.cpp`"


def is_installed() -> bool:
    return all(map(shutil.which, ("llama-tokenize", "llama-bench")))


def token_ids(file: Path, text: str) -> list[int]:
    """The ids that llama.cpp gives `text`, with a BOS if the file asks for one."""
    options = "--stdin", "--ids", "--no-escape", "--log-disable"
    return json.loads(run("llama-tokenize", "--model", file, *options, stdin=text))


def tokens_per_second(file: Path, tokens: int = 128, repeats: int = 3, threads: int = 2) -> float:
    """The speed of generation. It takes a fixed number of steps, whatever the model would say."""
    options = "--n-prompt", 0, "--n-gen", tokens, "--repetitions", repeats, "--threads", threads
    (result,) = json.loads(run("llama-bench", "--model", file, *options, "--output", "json"))
    return result["avg_ts"]


def run(program: str, *arguments: object, stdin: str = "") -> bytes:
    """What one of llama.cpp's programs prints."""
    if not (path := shutil.which(program)):
        raise VocabError(f"llama.cpp's {program} is not on the PATH; {HOW_TO_INSTALL}.")
    done = subprocess.run([path, *map(str, arguments)], input=stdin.encode(), capture_output=True)
    if done.returncode:
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise VocabError(f"{program} failed: {last}")
    return done.stdout

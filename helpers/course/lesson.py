"""What every lesson does first: check its parameters, seed, and claim an output folder."""

import ast
import atexit
import difflib
import gc
import json
import os
import shutil
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
import torch
import transformers
from huggingface_hub.utils import disable_progress_bars
from IPython.core.getipython import get_ipython

from helpers.errors import VocabError
from helpers.files.json_io import write_json
from helpers.files.output import UNFINISHED
from helpers.plots import STYLE

_OWNED = ".lesson-outputs.json"


class Lesson:
    """`strict` says that the model and sizes are the defaults, for which the findings must hold.

    Only the project's own tests enforce that, by setting `CHECK_LESSON_FINDINGS=1`. A learner who
    has changed a cell gets a note.
    """

    def __init__(self, output_dir: str, seed: int, *, strict: bool = True) -> None:
        if shell := get_ipython():
            check_parameters(shell.user_ns.get("In", []))
            shell.run_line_magic("matplotlib", "inline")
        self.folder = Path(output_dir).expanduser()
        self.strict = strict and os.environ.get("CHECK_LESSON_FINDINGS") == "1"
        self.results: dict[str, Any] = {"seed": seed}
        torch.manual_seed(seed)
        matplotlib.rcParams.update(STYLE)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        disable_progress_bars()
        speed_up_garbage_collection()

    def fresh(self, name: str) -> Path:
        """A free path in the output folder. Only what a lesson put there before is replaced."""
        self.folder.mkdir(parents=True, exist_ok=True)
        listing, path = self.folder / _OWNED, self.folder / name
        owned = json.loads(listing.read_bytes()) if listing.exists() else []
        if path.exists() and name not in owned:
            raise VocabError(f"{path} was not made by a lesson; choose another output_dir.")
        try:
            if path.is_dir() and not (path / UNFINISHED).exists():  # unfinished training resumes
                shutil.rmtree(path)
            elif path.is_file():
                path.unlink()
        except PermissionError as error:
            raise VocabError(
                f"{path} cannot be replaced ({error.strerror}). On Windows, a model that was "
                "loaded from it holds its files; restart the kernel, and run the lesson again."
            ) from error
        write_json(listing, sorted({*owned, name}))
        return path

    def expect(self, holds: Any, claim: str) -> None:
        """Check an empirical finding that the prose states. It prints nothing if that holds."""
        if holds:
            return
        if self.strict:
            raise AssertionError(f"Expected: {claim}")
        print(
            f"Note: the text expects that {claim}, but this run did not show it. That can happen "
            "with other settings or inputs, so trust your own result."
        )

    def record(self, **results: Any) -> None:
        """Add to `results.json`, from which a sweep can gather its runs."""
        self.results |= results
        write_json(self.fresh("results.json"), self.results)


@cache
def speed_up_garbage_collection() -> None:
    """Hide what is imported so far from the garbage collector, which the Trainer runs each time.

    Searching those objects again and again takes about as long as the tiny model's short runs.
    """
    gc.set_threshold(100_000)
    gc.freeze()
    atexit.register(gc.unfreeze)  # or extension modules report their objects as leaks


def check_parameters(history: Sequence[str]) -> None:
    """Refuse what papermill would let through: a misspelt name, or `false` passed as text.

    papermill runs a cell headed "# Parameters" straight after the lesson's own defaults.
    """
    for number, cell in enumerate(history):
        if number and cell.startswith("# Parameters\n"):
            defaults = _literals(history[number - 1])
            for name, value in _literals(cell).items():
                if name not in defaults:
                    near = difflib.get_close_matches(name, defaults, n=1)
                    hint = f"did you mean '{near[0]}'?" if near else f"use {', '.join(defaults)}."
                    raise VocabError(f"This lesson has no parameter '{name}'; {hint}")
                kind = type(defaults[name])
                if type(value) is not kind and (kind, type(value)) != (float, int):
                    raise VocabError(
                        f"The parameter '{name}' must be {kind.__name__}, like {defaults[name]!r}, "
                        f"not {value!r}."
                    )


def _literals(cell: str) -> dict[str, Any]:
    values = {}
    for line in ast.parse(cell).body:
        if isinstance(line, ast.Assign | ast.AnnAssign) and line.value:
            target = line.targets[0] if isinstance(line, ast.Assign) else line.target
            try:
                values[ast.unparse(target)] = ast.literal_eval(line.value)
            except ValueError as error:  # papermill writes nan and inf as calls
                raise VocabError(f"'{ast.unparse(line)}' is not a usable parameter.") from error
    return values

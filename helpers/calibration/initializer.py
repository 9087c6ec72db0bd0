"""`--init calibrated`: prepare the text and the starting rows, fit them, and keep the result."""

import hashlib
import os
import warnings
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from tqdm import tqdm

from helpers.calibration.budget import Budget
from helpers.calibration.fit import Fit
from helpers.calibration.guards import guard_states
from helpers.calibration.head import Regression
from helpers.calibration.reader import Reader
from helpers.calibration.text import Stream
from helpers.conversations import rendered
from helpers.errors import VocabError
from helpers.models import Model, best_device, load_model
from helpers.names import Name
from helpers.rows.initializers import INITIALIZERS, NewRows, OldRows
from helpers.sampling import MAX_BYTES, sample
from helpers.tokens.encoding import start_id
from helpers.tokens.layout import Layout
from helpers.tokens.vocabulary import TokenizerLike, Vocabulary
from helpers.training.batches import pack


class Calibrated:
    """An initializer that fits the new rows to `texts`, and changes no weight of `model`.

    `model` is the unexpanded one: loaded, or a name to load onto the best device while needed.
    After a call, `steps` is the count that was taken, which with the seed reproduces the rows.
    Rows are kept in the folder `saved`, if one is given, and an identical call reads them back.
    """

    __name__ = "calibrated"

    def __init__(
        self,
        model: Model | Name,
        old_tokenizer: TokenizerLike,
        new_tokenizer: TokenizerLike,
        texts: Iterable[str],
        budget: Budget | None = None,
        *,
        saved: Path | None = None,
        progress: bool = False,
    ) -> None:
        if isinstance(texts, str):
            raise VocabError(
                "Calibration takes documents, such as Corpus(...).train(), not a name."
            )
        self.model, self.budget = model, budget or Budget()
        self.saved, self.progress = saved, progress
        self.steps: int | None = None
        old, new = Vocabulary.of(old_tokenizer), Vocabulary.of(new_tokenizer)
        self.tokenizer, self.sizes = old.tokenizer(), (len(old), len(new))
        grown = new.tokenizer(inherit=old)  # a bare tokenizer.json names no EOS and no template
        documents = (rendered(text, grown) for text in texts)
        self.ids = pack(grown, sample(documents, MAX_BYTES, max_chars=10_000))

    def __call__(self, layout: Layout, old: OldRows, seed: int) -> NewRows:
        began = perf_counter()
        if self.sizes != (layout.old_size, layout.new_size):
            raise VocabError("Calibrated was given other tokenizers than those of this expansion.")
        if not np.isin(self.ids, layout.new_ids).any():
            if layout.new_ids:
                warnings.warn(
                    "No new token is in the corpus, so none was calibrated.", stacklevel=2
                )
            self.steps = 0
            return INITIALIZERS["asymmetric"](layout, old, seed)
        # The shared row of a tied model starts as an input row; the fit makes it a head row too.
        rows = INITIALIZERS["asymmetric"](layout, replace(old, tied=False), seed)
        inputs, head = torch.cat(list(rows.inputs)), torch.cat(list(rows.head))
        bias = None if rows.bias is None else torch.cat(list(rows.bias))
        file = self._file(inputs, old.tied, seed)
        if file and file.exists():
            fitted = load_file(file)
        else:
            fitted = self._fit(layout, inputs, None if old.tied else head, bias, seed, began)
            if file:
                file.parent.mkdir(parents=True, exist_ok=True)
                save_file(fitted, file.with_suffix(".part"))
                file.with_suffix(".part").replace(file)
        self.steps = int(fitted["steps"])
        return NewRows(fitted["inputs"], fitted["head"], bias)

    def _file(self, inputs: Tensor, tied: bool, seed: int) -> Path | None:
        if self.saved is None:
            return None
        settings = repr((self.budget, tied, seed)).encode()
        digest = hashlib.sha256(settings + self.ids.tobytes() + inputs.numpy().tobytes())
        return self.saved / f"calibrated-{digest.hexdigest()[:16]}.rows"

    def _fit(
        self,
        layout: Layout,
        inputs: Tensor,
        head: Tensor | None,
        bias: Tensor | None,
        seed: int,
        began: float,
    ) -> dict[str, Tensor]:
        model: Any = self.model
        if isinstance(model, str | os.PathLike):
            model = load_model(model, device=best_device())
        with ExitStack() as undo, torch.no_grad(), torch.random.fork_rng([]):
            undo.callback(model.train, model.training)
            torch.manual_seed(seed)
            reader = Reader(model.eval(), layout.old_size, start_id(self.tokenizer))
            stream, guards = Stream(self.ids, layout), guard_states(reader, layout, self.tokenizer)

            def fresh() -> Fit:
                stream.rng = np.random.default_rng(seed)
                torch.manual_seed(seed)
                return Fit(Regression(reader, stream, bias, guards), inputs, head)

            steps, fit = self.budget.count(model, fresh, began), fresh()
            for number in tqdm(range(steps), "calibrating", unit="step", disable=not self.progress):
                fit.step(number, steps)
        fitted = {"inputs": fit.inputs.cpu(), "head": fit.head.cpu().clone()}
        return fitted | {"steps": torch.tensor(steps)}

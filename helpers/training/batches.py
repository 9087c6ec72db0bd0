"""Pack documents into tokens, and mix target text with replay."""

import tempfile
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from helpers.conversations import rendered
from helpers.errors import VocabError
from helpers.sampling import batched
from helpers.tokens.encoding import added_start, encode

IGNORED = -100  # the label that transformers gives no loss


def pack(tokenizer: Any, documents: Iterable[str]) -> np.ndarray:
    """All documents as one array of ids, each framed as in pretraining and ended by EOS.

    The array is mapped from a temporary file, so it may be larger than memory. A document that
    spells its own BOS or EOS does not get a second.
    """
    start, eos, eos_id = added_start(tokenizer), tokenizer.eos_token, tokenizer.eos_token_id
    with tempfile.TemporaryFile() as file:
        for batch in batched(rendered(document, tokenizer) for document in documents):
            for text, ids in zip(batch, encode(tokenizer, batch), strict=True):
                ended = not eos or (text.rstrip().endswith(eos) and eos_id in ids)
                before = [] if ids[:1] == start else start
                after = [] if ended else [eos_id]
                file.write(np.array(before + ids + after, np.int32).tobytes())
        if not file.tell():
            raise VocabError("There is no text to train on; give at least one document.")
        file.flush()
        return np.memmap(file, np.int32, "r")


class Mixture(torch.utils.data.Dataset):
    """`count` windows of `length` tokens, of which the share `replay` come from `original`.

    Replay windows are evenly spaced, so the share is exact over any stretch. Each text is
    visited in a seeded random order, and no window repeats before all have been seen. `seen`
    counts the windows of each text that earlier stages took.

    `boilerplate` is a run of ids, such as a chat template's system prompt, that is read but not
    learned past its first id: a model that meets it in every conversation starts to recite it.
    """

    def __init__(
        self,
        target: np.ndarray,
        original: np.ndarray | None,
        replay: float,
        count: int,
        length: int,
        seed: int = 0,
        seen: tuple[int, int] = (0, 0),
        boilerplate: Sequence[int] = (),
    ) -> None:
        if replay and original is None:
            raise VocabError(f"A replay share of {replay} needs text to replay; give some, or 0.")
        self.texts: list[Any] = [target, original]
        self.length, self.boilerplate = length, np.array(boilerplate)
        self.source = np.diff(np.floor(np.arange(count + 1) * replay + 0.5)).astype(int)
        self.start = np.zeros(count, int)
        for source in np.unique(self.source):
            windows = -(-len(self.texts[source]) // length)
            order = np.random.default_rng([seed, source]).permutation(windows)
            mine = self.source == source
            self.start[mine] = np.resize(np.roll(order, -seen[source]), mine.sum()) * length
        replayed = int(self.source.sum())
        self.seen = (seen[0] + count - replayed, seen[1] + replayed)

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        text = self.texts[self.source[index]]
        run = len(self.boilerplate)  # one may begin before the window, or end after it
        positions = (self.start[index] + np.arange(-run, self.length + run)) % len(text)
        ids = text[positions].astype(np.int64)
        labels, window = ids.copy(), slice(run, run + self.length)
        if run:
            for at in np.flatnonzero((sliding_window_view(ids, run) == self.boilerplate).all(1)):
                labels[at + 1 : at + run] = IGNORED
            labels[window][-1] = ids[window][-1]  # the mean loss of no labels is NaN
        return {"input_ids": torch.tensor(ids[window]), "labels": torch.tensor(labels[window])}

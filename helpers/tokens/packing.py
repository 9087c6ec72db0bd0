"""Tokenize documents and pack them into one long sequence of ids, as pretraining does."""

import tempfile
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
lazy from transformers import PreTrainedTokenizerBase

from helpers.data.conversations import prompt_spans, render
from helpers.data.subsets import MAX_DOCUMENT_CHARS, batched, passages
from helpers.errors import VocabError
from helpers.tokens.encoding import ENCODING_OPTIONS, added_start, encode

TokenIds = NDArray[np.int32]


def pack(
    tokenizer: PreTrainedTokenizerBase, documents: Iterable[str], *, mask_prompts: bool = False
) -> TokenIds:
    """Tokenize documents and join them into one sequence for training.

    Each document starts with what the tokenizer puts before a text, usually BOS, and ends with
    EOS. One that already holds those does not get them twice. A conversation goes through the chat
    template.

    Args:
        tokenizer: The tokenizer of the model that will read the ids.
        documents: The text, such as `Corpus("zh").train()`.
        mask_prompts: Whether to leave what the user, the system and tools say in a conversation out
            of the loss. Each of those ids is stored as `~id`, which is negative. `train_stages`
            gives it to the model as `id`, but not as a label.

    Returns:
        The ids, of shape [tokens]. They are memory-mapped from a temporary file, so they may be
        larger than memory.
    """
    start, eos, eos_id = added_start(tokenizer), tokenizer.eos_token, tokenizer.eos_token_id
    with tempfile.TemporaryFile() as file:
        for batch in batched(documents):
            split = [list(passages(render(each, tokenizer), MAX_DOCUMENT_CHARS)) for each in batch]
            flat = batched(passage for parts in split for passage in parts)
            encoded = (ids for texts in flat for ids in encode(tokenizer, texts))
            for document, parts in zip(batch, split, strict=True):
                spans = prompt_spans(document, "".join(parts), tokenizer) if mask_prompts else []
                read = 0
                for number, (text, ids) in enumerate(zip(parts, encoded, strict=False), 1):
                    if spans and tokenizer.is_fast:  # no other tokenizer gives offsets
                        ids = _masked(tokenizer, text, np.array(spans) - read)
                    read += len(text)
                    if number == 1 and ids[: len(start)] != start:
                        ids = start + ids
                    has_eos = not eos or (text.rstrip().endswith(eos) and eos_id in ids)
                    if number == len(parts) and not has_eos:
                        ids = [*ids, eos_id]
                    file.write(np.array(ids, np.int32).tobytes())
        if not file.tell():
            raise VocabError("There is no text to train on; give at least one document.")
        file.flush()
        return np.memmap(file, np.int32, "r")


def _masked(tokenizer: PreTrainedTokenizerBase, text: str, spans: NDArray[np.int_]) -> list[int]:
    """The ids of `text`, with `~id` for each token that overlaps one of the [N, 2] `spans`."""
    encoded = tokenizer(text, return_offsets_mapping=True, **ENCODING_OPTIONS)
    ids, (starts, ends) = np.array(encoded["input_ids"]), np.array(encoded["offset_mapping"]).T
    overlaps = (starts[:, None] < spans[:, 1]) & (ends[:, None] > spans[:, 0])
    return np.where(overlaps.any(1), ~ids, ids).tolist()

"""Grow a tokenizer from files into a folder, and measure it on held-out text."""

from pathlib import Path
from typing import Any

from helpers.corpus import Text, as_corpus, read_lines
from helpers.errors import VocabError
from helpers.folders import check_target, staged
from helpers.names import Name
from helpers.sampling import MAX_BYTES, sample
from helpers.tokens.grow import changed_share, grow_tokenizer
from helpers.tokens.vocabulary import Vocabulary

_MEASURED_BYTES = 200_000
_DEFAULT_TOKENS = 4000


def write_tokenizer(
    model: Name,
    corpus: Text | None,
    out: Name,
    *,
    new_tokens: int | None = None,
    words: Name | None = None,
    second_model: Name | None = None,
    keep: Text | None = None,
    mix: Text | None = None,
    mix_weight: float = 0.2,
    ascii_tokens: bool | None = None,
    original: Text | None = None,
    max_bytes: int = MAX_BYTES,
    encoding: str = "utf-8",
) -> dict[str, Any]:
    """`grow_tokenizer` on the training part of `corpus`; `words` is a file with one a line.

    The summary gives tokens before and after on the held-out part, and the share of `original`'s
    passages that are now cut differently.
    """
    check_target(out)
    target = None if corpus is None else as_corpus(corpus)
    listed = [line.strip() for _, line in read_lines(Path(words), encoding)] if words else []
    if words and not listed:
        raise VocabError(f"{words} holds no words; give one a line.")
    others = None if original is None else sample(as_corpus(original).documents(), _MEASURED_BYTES)
    base = Vocabulary.of(model)
    if target and new_tokens is None:
        new_tokens = min(_DEFAULT_TOKENS, len(base))
    with staged(out, [base.folder] if base.folder else []) as folder:
        growth = grow_tokenizer(
            base,
            target.train() if target else None,
            new_tokens,
            words=listed,
            second_model=second_model,
            keep=() if keep is None else as_corpus(keep).documents(),
            mix=None if mix is None else as_corpus(mix).train(),
            mix_weight=mix_weight,
            ascii_tokens=ascii_tokens,
            max_bytes=max_bytes,
        )
        growth.vocabulary.write(folder)
        held_out = None
        if target and target.can_hold_out:
            texts = sample(target.held_out(), _MEASURED_BYTES)
            before, after = (sum(map(len, v.encode(texts))) for v in (base, growth.vocabulary))
            held_out = {"tokens_before": before, "tokens_after": after}
        return {
            "old_size": len(base),
            "added": growth.added,
            "notes": growth.notes,
            "held_out": held_out,
            "original_changed": changed_share(base, growth.vocabulary, others) if others else None,
        }

"""Decide whether a grown tokenizer keeps combining marks with their letters.

Thai, Hindi and their relatives write vowels as combining marks. Most byte-level pre-tokenizers end
a word at anything but a letter, so they cut those words into fragments that no merge can join.
"""

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal

import regex
from tokenizers import Tokenizer

from helpers.data.subsets import batched, sample
from helpers.errors import VocabError
from helpers.tokens.layout import runs
from helpers.tokens.loading import forces_a_class
from helpers.tokens.pre_tokenizer import (
    QWEN35_PATTERN,
    count_pre_tokens,
    is_split,
    patterns,
    with_more_letters,
)
from helpers.tokens.vocabulary import Vocabulary

KeepMarks = bool | Literal["all"] | None

_CLEAR_GAIN = 1.25  # how much the pre-tokens must lengthen for marks to be kept by default
_SCRIPT_SHARE = 0.02  # a script with fewer of the text's marks than this is only being quoted
_SAMPLE_BYTES = 40_000
_EVERY_MARK = r"\p{M}"
# Me holds the emoji keycap, and a variation selector chooses how an emoji is drawn.
_MARK = regex.compile(r"[^\P{M}\p{Me}\p{Variation_Selector}]")
_MARK_PLANES = range(0x20000)


def choose_split(
    base: Vocabulary,
    wanted: KeepMarks,
    texts: Sequence[str],
    words: Sequence[str],
    keep: Sequence[str],
    notes: list[str],
) -> Vocabulary:
    """Return `base`, or a copy that keeps the marks of `texts` and `words`, and note which.

    The documents of `keep` must be tokenized as before.
    """
    if wanted is False or not base.byte_level:  # SentencePiece never splits at a mark
        return base
    texts = sample(texts, _SAMPLE_BYTES)
    scripts = _scripts(texts, _SCRIPT_SHARE) | _scripts(words, 0)
    if not scripts:
        if wanted:
            notes.append("The text has no combining marks, so the pre-tokenizer is unchanged.")
        return base
    marks = _EVERY_MARK if wanted == "all" else _marks_of(scripts)
    stock, wider = base.encoder, with_more_letters(base.encoder, marks)
    before, after = (count_pre_tokens(each, True, texts) for each in (stock, wider))
    frees_words = any(is_split(stock, word) and not is_split(wider, word) for word in words)
    if not (frees_words or before > after * (1 if wanted else _CLEAR_GAIN)):
        if wanted:
            notes.append("Keeping marks would join nothing, so the pre-tokenizer is unchanged.")
        return base
    names = "all" if wanted == "all" else " and ".join(sorted(scripts))
    if obstacle := _obstacle(base, wider, keep):
        if wanted:
            raise VocabError(f"Marks cannot be kept: {obstacle}. Leave --keep-marks out.")
        notes.append(
            f"Words are still split at {names} marks, which costs compression: {obstacle}."
        )
        return base
    notes.append(
        f"The pre-tokenizer now keeps {names} marks with their letters, so that a whole word can "
        f"be one token. {_about_gguf(stock, wider)}"
    )
    # The file may split more than its class does, as SmolLM2's splits every digit off.
    stricter = with_more_letters(base.backend, marks) if base.other_pipeline else None
    return base.with_backend(wider, stricter)


def _obstacle(base: Vocabulary, wider: Tokenizer, keep: Sequence[str]) -> str | None:
    if forces_a_class(base):
        return (
            f"AutoTokenizer gives this architecture {base.settings['tokenizer_class']}, which puts "
            "its own pattern in place of the one in tokenizer.json"
        )
    for batch in batched(keep):
        after = wider.encode_batch_fast(batch, add_special_tokens=False)
        if base.encode(batch) != [each.ids for each in after]:
            return "a wider pattern would change how the text of --keep is tokenized"
    return None


def _about_gguf(stock: Tokenizer, wider: Tokenizer) -> str:
    if patterns(wider) == [QWEN35_PATTERN]:
        return "llama.cpp knows this pattern as qwen35."
    advice = "llama.cpp has no such pattern, so a model for GGUF export needs --keep-marks false"
    if patterns(with_more_letters(stock, _EVERY_MARK)) == [QWEN35_PATTERN]:
        advice += ", or --keep-marks all, which also changes how emoji and other scripts are split"
    return advice + "."


def _script(mark: str) -> str:
    """A character's Unicode name starts with its script, as in THAI CHARACTER SARA I."""
    first = unicodedata.name(mark, "UNNAMED").partition(" ")[0]
    return "accent" if first == "COMBINING" else first.title()


def _scripts(texts: Sequence[str], least_share: float) -> set[str]:
    counts = Counter(map(_script, _MARK.findall("".join(texts))))
    return {name for name, count in counts.items() if count > least_share * counts.total()}


def _marks_of(scripts: Collection[str]) -> str:
    """Every combining mark of those scripts, as ranges for a regex class."""
    marks = _MARK.findall("".join(map(chr, _MARK_PLANES)))
    ranges = runs([ord(mark) for mark in marks if _script(mark) in scripts])
    return "".join(f"{chr(start)}-{chr(stop - 1)}" for start, stop in ranges)

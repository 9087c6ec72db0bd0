"""`vocabx tokenizer`: grow a tokenizer into a folder, and measure it on the held-out set."""

import csv
from pathlib import Path

lazy from transformers import AutoConfig

from helpers.data.corpus import CorpusLike, as_corpus
from helpers.data.subsets import MAX_CORPUS_BYTES, sample
from helpers.data.word_lists import read_words
from helpers.files.hub import NameOrPath
from helpers.files.output import check_output, staged_output
from helpers.tokens.curve import compression_curve
from helpers.tokens.grow import changed_share, grow_tokenizer
from helpers.tokens.loading import load_vocabulary
from helpers.tokens.marks import KeepMarks
from helpers.tokens.pre_tokenizer import count_pre_tokens
from helpers.tokens.summary import CurvePoint, HeldOutTokens, TokenizerSummary
from helpers.tokens.vocabulary import Vocabulary

CURVE_FILE = "compression_curve.csv"
_MEASURED_BYTES = 200_000
DEFAULT_TOKENS = 24_000
_BYTES_PER_NEW_TOKEN = 125  # docs/benchmarks.md compares vocabulary sizes


def write_tokenizer(
    model: NameOrPath,
    corpus: CorpusLike | None,
    out: NameOrPath,
    *,
    new_tokens: int | None = None,
    words: NameOrPath | None = None,
    second_model: NameOrPath | None = None,
    keep: CorpusLike | None = None,
    mix: CorpusLike | None = None,
    mix_weight: float = 0.2,
    ascii_tokens: bool | None = None,
    keep_marks: KeepMarks = None,
    untie: bool = False,
    original: CorpusLike | None = None,
    max_bytes: int = MAX_CORPUS_BYTES,
    encoding: str = "utf-8",
) -> TokenizerSummary:
    """Add tokens to a model's BPE tokenizer, and save the result.

    This is `grow_tokenizer`, with files going in and a folder coming out.

    Args:
        model: The base model's folder, its tokenizer file, a Hub id or `tiny`.
        corpus: Target-language text, from whose training set tokens are learned. It may be `None`
            if `words` or `second_model` is given.
        out: A new or empty folder for the tokenizer, and for `compression_curve.csv`.
        new_tokens: How many tokens to learn. The default is one for every 125 bytes of the corpus,
            but at most 24,000 or the base's size. With 0, only `words` are added.
        words: A file of words to add on top of those, one per line. One that is shaped like
            `<tool>` or `[INST]` becomes a special token, and `<think> visible` becomes one that
            `skip_special_tokens=True` does not hide.
        second_model: A SentencePiece model file whose tokens to take, in place of `corpus`.
        keep: Text whose tokenization must not change.
        mix: Original-language text to learn from as well.
        mix_weight: The share of the pair counts that `mix` gets, between 0 and 1.
        ascii_tokens: Whether a learned token may be all ASCII. By default it may only with `mix`,
            or for a target in Latin script.
        keep_marks: Whether to keep the combining marks of the target's script with their letters.
            By default they are kept if that clearly helps. `"all"` covers every mark.
        untie: Whether the model will be untied, which doubles the parameters that the curve counts.
        original: Original-language text, on which to measure how much tokenization changed.
        max_bytes: A larger corpus is sampled down to this size.
        encoding: The encoding of `words`.

    Returns:
        The number of new tokens, their effect on the held-out set and on `original`, and any notes.
    """
    check_output(out)
    target = None if corpus is None else as_corpus(corpus)
    listed = read_words(words, encoding) if words else []
    others = None if original is None else sample(as_corpus(original).documents(), _MEASURED_BYTES)
    base = Vocabulary.of(model)
    if target and new_tokens is None:
        new_tokens = max(
            1, min(DEFAULT_TOKENS, len(base), target.size.bytes // _BYTES_PER_NEW_TOKEN)
        )
    with staged_output(out, [base.folder] if base.folder else []) as folder:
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
            keep_marks=keep_marks,
            max_bytes=max_bytes,
        )
        growth.vocabulary.write(folder)
        base, grown = growth.base, load_vocabulary(growth.vocabulary)
        summary = TokenizerSummary(
            old_size=len(base),
            added=growth.added,
            notes=growth.notes,
            held_out=None,
            ceiling=None,
            curve=[],
            original_changed=changed_share(base, grown, others) if others else None,
        )
        if target and target.can_hold_out:
            texts = sample(target.held_out(), _MEASURED_BYTES)
            before, encoded = sum(map(len, base.encode(texts))), grown.encode(texts)
            after = sum(map(len, encoded))
            summary["held_out"] = HeldOutTokens(tokens_before=before, tokens_after=after)
            summary["ceiling"] = before / count_pre_tokens(grown.encoder, grown.byte_level, texts)
            per_token = _parameters_per_token(base.folder, untie)
            summary["curve"] = compression_curve(growth, before, encoded, per_token)
        if summary["curve"]:
            _write_curve(folder / CURVE_FILE, summary["curve"])
        return summary


def _parameters_per_token(model: Path | None, untie: bool) -> int | None:
    """A row of the embedding matrix, and one of the LM head unless the two are tied."""
    if not (model and (model / "config.json").exists()):
        return None

    try:
        config = AutoConfig.from_pretrained(model, trust_remote_code=False)
        tied = getattr(config, "tie_word_embeddings", False) and not untie
        return config.get_text_config().hidden_size * (1 if tied else 2)
    except ValueError, AttributeError:  # its tokenizer can be grown, though it is unknown
        return None


def _write_curve(path: Path, curve: list[CurvePoint]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(curve[0]))
        writer.writeheader()
        writer.writerows(curve)

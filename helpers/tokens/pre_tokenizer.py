"""Read and edit the pre-tokenizer, which splits text into the pre-tokens that BPE merges within."""

from typing import Any

import regex
from tokenizers import Tokenizer

from helpers.tokens.backend import assemble, outline

# The pattern that `ByteLevel` applies when it has `use_regex`, which its files do not spell out.
GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN2_PATTERN = LLAMA3_PATTERN.replace("{1,3}", "")  # every digit is split off
# Qwen 3.5 keeps every combining mark with its letter.
QWEN35_PATTERN = QWEN2_PATTERN.replace(r"\p{L}+", r"[\p{L}\p{M}]+").replace(
    r"\s\p{L}", r"\s\p{L}\p{M}"
)
# SentencePiece has no pre-tokenizer. Its trainer keeps a token to one word or one run of symbols.
SENTENCEPIECE_WORD = regex.compile(r" ?(?:[\p{L}\p{M}]+|[^\s\p{L}\p{M}\p{N}]+)")
_LETTERS = r"\p{L}"
_CLASS_OR_ESCAPE = regex.compile(r"\[(?:\\.|[^\]\\])*\]\??|\\p\{L\}|\\.")

Step = dict[str, Any]  # one pre-tokenizer, as tokenizer.json describes it


def is_split(tokenizer: Tokenizer, text: str) -> bool:
    """Whether the pre-tokenizer splits `text`, so that no token can span it."""
    splitter = tokenizer.pre_tokenizer
    return splitter is not None and len(splitter.pre_tokenize_str(text)) > 1


def count_pre_tokens(tokenizer: Tokenizer, byte_level: bool, texts: list[str]) -> int:
    """The fewest tokens that `texts` could take, however many were added."""
    if not byte_level:
        return sum(len(regex.findall(rf"{SENTENCEPIECE_WORD.pattern}|\s+|.", t)) for t in texts)
    encoded = tokenizer.encode_batch(texts, add_special_tokens=False)
    return sum(len(set(each.word_ids)) for each in encoded)


def patterns(tokenizer: Tokenizer) -> list[str]:
    """The regular expressions that the pre-tokenizer applies, in order."""
    return [step["pattern"]["Regex"] for step in _steps(tokenizer) if _has_regex(step)]


def with_more_letters(tokenizer: Tokenizer, characters: str) -> Tokenizer:
    """A copy whose patterns treat `characters`, the inside of a regex class, as letters.

    Text that has none of those characters matches exactly as before.
    """

    def widen(match: regex.Match[str]) -> str:
        if match[0] == _LETTERS:
            return f"[{_LETTERS}{characters}]"
        # An optional class is the one character that may precede a word, and need not change.
        optional = match[0].endswith("?")
        return match[0] if optional else match[0].replace(_LETTERS, _LETTERS + characters)

    steps = _steps(tokenizer)
    for step in filter(_has_regex, steps):
        step["pattern"]["Regex"] = _CLASS_OR_ESCAPE.sub(widen, step["pattern"]["Regex"])
    spec = outline(tokenizer) | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}
    return assemble(spec, tokenizer.model)


def _steps(tokenizer: Tokenizer) -> list[Step]:
    return flat_steps(outline(tokenizer)["pre_tokenizer"])


def flat_steps(first: Step | None) -> list[Step]:
    """The pre-tokenizers in a flat list, with `ByteLevel`'s own pattern as a step of its own."""

    def flatten(step: Step) -> list[Step]:
        if step["type"] == "Sequence":
            return [inner for part in step["pretokenizers"] for inner in flatten(part)]
        # After a `Split`, a prefix space would go before every pre-token, so that one stays whole.
        if step["type"] == "ByteLevel" and step["use_regex"] and not step["add_prefix_space"]:
            split = {"pattern": {"Regex": GPT2_PATTERN}, "behavior": "Isolated", "invert": False}
            return [{"type": "Split", **split}, step | {"use_regex": False}]
        return [step]

    return flatten(first) if first else []


def _has_regex(step: Step) -> bool:
    return step["type"] == "Split" and "Regex" in step["pattern"]

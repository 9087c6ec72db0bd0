"""A tokenizer in llama.cpp's terms. One that llama.cpp would run differently is refused.

A GGUF file cannot hold a pre-tokenizer, only the name of one that is compiled into llama.cpp.
llama.cpp's converter finds that name from a hash of some token ids, which new tokens change. Here
it is found from the pattern itself.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gguf
from gguf import TokenType
from tokenizers import models
from transformers import PreTrainedTokenizerBase

from helpers.errors import VocabError
from helpers.tokens.backend import outline
from helpers.tokens.encoding import added_start, encode
from helpers.tokens.pre_tokenizer import (
    GPT2_PATTERN,
    LLAMA3_PATTERN,
    QWEN2_PATTERN,
    QWEN35_PATTERN,
    flat_steps,
)

_DIGIT = r"\p{N}"
# The name of each series of patterns, with `ignore_merges` off and with it on.
_PRE_TOKENIZERS: dict[tuple[str | None, ...], dict[bool, str]] = {
    (GPT2_PATTERN,): {False: "gpt-2"},
    (_DIGIT, GPT2_PATTERN): {False: "smollm"},
    (LLAMA3_PATTERN,): {False: "smaug-bpe", True: "llama-bpe"},
    (QWEN2_PATTERN,): {False: "qwen2"},
    (QWEN35_PATTERN,): {False: "qwen35"},
}
_ESCAPE_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
_PREFIX_SPACE = {"type": "Prepend", "prepend": "▁"}
# llama.cpp stops at these whether or not the file lists them.
_KNOWN_STOPS = {
    "</s>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|im_end|>",
    "<|eot_id|>",
    "<|eom_id|>",
}


class GgufTokenizer:
    """`notes` names the cases, if any, in which llama.cpp's ids differ from `tokenizer`'s."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, name: str) -> None:
        self.tokenizer, self.name = tokenizer, name
        self.notes: list[str] = []
        self.bpe = bpe = tokenizer.backend_tokenizer.model
        if not isinstance(bpe, models.BPE) or any(
            (bpe.continuing_subword_prefix, bpe.end_of_word_suffix, bpe.dropout)
        ):
            raise self._refusal("it is not plain BPE")
        self.spec = outline(tokenizer.backend_tokenizer)
        self.model = self.spec["model"]
        self.added = {token["id"]: token for token in self.spec["added_tokens"]}
        for token in self.added.values():
            if flags := [flag for flag in ("lstrip", "rstrip", "single_word") if token[flag]]:
                raise self._refusal(f"its token {token['content']!r} sets {flags[0]}")
        self.texts = {id_: text for text, id_ in tokenizer.get_vocab().items()}

    def describe(self, writer: gguf.GGUFWriter, rows: int, stop_ids: Sequence[int]) -> None:
        """`rows` is the length of the embedding matrix, which may end in padding."""
        if max(self.texts) >= rows:
            raise VocabError(f"{self.name} has more tokens than embeddings; run `vocabx expand`.")
        if self.model["byte_fallback"]:
            self._describe_sentencepiece(writer, rows)
        else:
            self._describe_byte_level(writer)
        writer.add_token_list([self.texts.get(id_, f"[PAD{id_}]") for id_ in range(rows)])
        writer.add_token_types([self._type(id_) for id_ in range(rows)])
        self._describe_special_tokens(writer, stop_ids)
        if isinstance(template := self.tokenizer.chat_template, dict):
            writer.add_chat_template([{"name": n, "template": t} for n, t in template.items()])
        elif template:
            writer.add_chat_template(template)

    def _describe_byte_level(self, writer: gguf.GGUFWriter) -> None:
        *splits, last = flat_steps(self.spec["pre_tokenizer"]) or [{}]
        plain = last.get("type") == "ByteLevel" and not last["add_prefix_space"]
        names = _PRE_TOKENIZERS.get(tuple(map(_pattern, splits))) if plain else None
        if names is None:
            raise self._refusal(
                "llama.cpp has no pre-tokenizer that matches this model's",
                "If the expansion kept combining marks, expand again with --keep-marks false. "
                "Otherwise serve",
            )
        if (normalizers := self._normalizers()) == [{"type": "NFC"}]:
            self.notes.append(
                "This tokenizer normalizes text to NFC, and llama.cpp does not, as for its base "
                "model. Normalize your prompts to get the same token ids."
            )
        elif normalizers:
            raise self._refusal(f"it has a {normalizers[0]['type']} normalizer")
        whole_words = self.model["ignore_merges"]
        if whole_words not in names and (lost := self._unreachable()):
            raise self._refusal(f"only ignore_merges produces its token {lost[0][0]!r}")
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(names.get(whole_words, names[False]))
        writer.add_token_merges(self._merges())

    def _describe_sentencepiece(self, writer: gguf.GGUFWriter, rows: int) -> None:
        """Here llama.cpp has no list of merges. It joins any two tokens that make up a third."""
        scheme = self._prefix_scheme()
        for text, parts in self._unreachable():
            if parts == 2 or self.model["ignore_merges"]:
                raise self._refusal(f"no merge produces its token {text!r}")
        scores: dict[str, float] = {}
        for rank, merge in enumerate(merges := self._merges()):
            scores.setdefault(merge.replace(" ", ""), -float(rank))
        last = -float(len(merges))
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([scores.get(self.texts.get(id_, ""), last) for id_ in range(rows)])
        writer.add_add_space_prefix(scheme != "never")
        if scheme == "first":
            writer.add_string("tokenizer.ggml.metaspace.prepend_scheme", scheme)
            self.notes.append(
                "llama.cpp before build 11819 adds a space after each special token, and before a "
                "prompt that starts with one. transformers does not, so their ids differ there."
            )

    def _prefix_scheme(self) -> str:
        """Whether a space goes before the `"first"` stretch of text, `"each"` or `"never"`."""
        match self._normalizers(), flat_steps(self.spec["pre_tokenizer"]):
            case [], [
                {"replacement": "▁", "split": False, "prepend_scheme": "first" | "never"} as s
            ]:
                return s["prepend_scheme"]
            case normalizers, [] if normalizers == [_PREFIX_SPACE, _ESCAPE_SPACES]:
                return "each"
        raise self._refusal("llama.cpp treats spaces differently")

    def _describe_special_tokens(self, writer: gguf.GGUFWriter, stop_ids: Sequence[int]) -> None:
        tokenizer, start = self.tokenizer, added_start(self.tokenizer)
        end = tokenizer("a")["input_ids"][len(start) + len(encode(tokenizer, ["a"])[0]) :]
        # A file has room for three stop tokens, of which the first is its EOS.
        others = sorted(stop_ids[1:], key=lambda id_: self.texts.get(id_) in _KNOWN_STOPS)
        if not stop_ids or any(self.texts.get(id_) not in _KNOWN_STOPS for id_ in others[2:]):
            raise VocabError(
                f"{self.name} has {len(stop_ids)} stop tokens, but a GGUF file holds one to three; "
                "set eos_token_id in its generation_config.json."
            )
        first = stop_ids[0]
        if start not in ([], [tokenizer.bos_token_id]) or end not in ([], [first]):
            raise self._refusal("it adds other tokens than BOS and EOS to a text")
        writer.add_add_bos_token(bool(start))
        writer.add_add_eos_token(bool(end))
        # Without one, llama.cpp would take token 11 for the BOS.
        bos = first if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        ids = {"bos": bos, "unk": tokenizer.unk_token_id, "pad": tokenizer.pad_token_id}
        ids |= dict(zip(("eos", "eot", "eom"), (first, *others), strict=False))
        for role, id_ in ids.items():
            if id_ is not None:
                getattr(writer, f"add_{role}_token_id")(id_)

    def _type(self, id_: int) -> TokenType:
        if id_ in self.added:  # llama.cpp does not print a control token
            return TokenType.CONTROL if self.added[id_]["special"] else TokenType.USER_DEFINED
        if id_ not in self.texts:
            return TokenType.UNUSED
        text = self.texts[id_]
        is_byte = self.model["byte_fallback"] and len(text) == 6 and text.startswith("<0x")
        return TokenType.BYTE if is_byte else TokenType.NORMAL

    def _merges(self) -> list[str]:
        """Each merge as its two parts and a space. Parsing them from JSON takes more memory."""
        with tempfile.TemporaryDirectory() as folder:
            _, file = self.bpe.save(folder)
            return Path(file).read_bytes().decode().split("\n")[1:-1]  # a version line comes first

    def _unreachable(self) -> list[tuple[str, int]]:
        """The ordinary tokens that merges alone leave in several parts, and in how many."""
        bpe = self.bpe
        texts = [text for id_, text in self.texts.items() if self._type(id_) == TokenType.NORMAL]
        bpe.ignore_merges = False
        try:
            return [(text, parts) for text in texts if (parts := len(bpe.tokenize(text))) > 1]
        finally:
            bpe.ignore_merges = self.model["ignore_merges"]

    def _normalizers(self) -> list[dict[str, Any]]:
        first = self.spec["normalizer"]
        return first.get("normalizers", [first]) if first else []

    def _refusal(self, cause: str, remedy: str = "Serve") -> VocabError:
        return VocabError(
            f"The tokenizer of {self.name} would give other ids in llama.cpp: {cause}. {remedy} "
            "the model with transformers or vLLM."
        )


def _pattern(step: dict[str, Any]) -> str | None:
    """The regular expression whose matches this step of a pre-tokenizer splits off."""
    match step:
        case {"type": "Digits", "individual_digits": True}:
            return _DIGIT
        case {
            "type": "Split",
            "behavior": "Isolated",
            "invert": False,
            "pattern": {"Regex": regex},
        }:
            return regex
    return None

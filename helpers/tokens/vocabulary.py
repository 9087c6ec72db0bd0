"""A tokenizer seen as a table: what each id stands for, in bytes."""

import gc
import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from helpers.errors import VocabError
from helpers.folders import json_bytes
from helpers.names import Name
from helpers.tokens import files as tokenizer_files
from helpers.tokens.files import CONFIG, SENTENCEPIECE, Files

# Byte-level BPE writes each byte as one printable character: itself if it is one, else U+0100 on.
_PRINTABLE = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
_TO_CHARACTER = {byte: 0x100 + n for n, byte in enumerate(sorted({*range(256)} - _PRINTABLE))}
_TO_BYTE = [*range(256), *_TO_CHARACTER]  # by code point; a list translates faster than a dict
_FALLBACK_BYTE = re.compile(r"<0x([0-9A-F]{2})>")


@contextmanager
def collector_paused() -> Iterator[None]:
    """A large vocabulary is half a million small objects and no cycles; looking for cycles while
    they are made takes longer than making them."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class IdCollision(VocabError):
    """Ids are not one to a token, which the audit reports and everything else refuses."""


class Token(NamedTuple):
    """`text` comes from merges, `byte` is a fallback such as `<0x41>`, `added` is matched whole.

    Bytes alone do not identify a token: Mistral has both `<0x41>` and `A`.
    """

    kind: Literal["text", "byte", "added"]
    data: bytes

    def __str__(self) -> str:
        if self.kind == "byte":
            return f"<0x{self.data[0]:02X}>"
        return self.data.decode(errors="backslashreplace")


class Vocabulary:
    """Read from a tokenizer's files, so that it is what a saved model's users will get."""

    def __init__(self, files: Files, name: Name, folder: Path | None = None) -> None:
        self.name, self.folder = name, folder
        self.backend, self.files = tokenizer_files.build(files, name)
        self.backend.no_truncation()
        self.backend.no_padding()

    @classmethod
    def of(cls, source: "TokenizerLike") -> "Vocabulary":
        """From a folder, a file, a Hub id, `tiny`, or a transformers tokenizer."""
        if isinstance(source, Vocabulary):
            return source
        if isinstance(source, str | os.PathLike):
            path = tokenizer_files.locate(source)
            return cls(tokenizer_files.read_files(path), source, path if path.is_dir() else None)
        return cls(tokenizer_files.files_of(source), "the tokenizer")

    def __len__(self) -> int:
        return len(self.spellings)

    @cached_property
    def byte_level(self) -> bool:
        parts = (self.backend.pre_tokenizer, self.backend.decoder)
        return any(b'"ByteLevel"' in part.__getstate__() for part in parts if part is not None)

    @cached_property
    def spellings(self) -> list[str]:
        """Each id's entry as `tokenizer.json` writes it."""
        ids = self.backend.get_vocab()
        spellings = [""] * len(ids)
        for spelling, id_ in ids.items():
            if id_ >= len(ids) or spellings[id_]:
                raise IdCollision(
                    f"{self.name}: its ids have a gap or a collision near {id_}. To append to "
                    "tokenizer.json, first copy its added tokens into model.vocab at their ids."
                )
            spellings[id_] = spelling
        return spellings

    @cached_property
    @collector_paused()
    def tokens(self) -> list[Token]:
        tokens = list(map(self.read, self.spellings))
        for id_ in self.backend.get_added_tokens_decoder():
            tokens[id_] = Token("added", self.spellings[id_].encode())
        return tokens

    def read(self, spelling: str) -> Token:
        """The token that an entry of the model's own vocabulary stands for."""
        if self.byte_level:
            try:
                return Token("text", spelling.translate(_TO_BYTE).encode("latin-1"))
            except UnicodeEncodeError:  # written in by hand; the decoder passes it through
                return Token("text", spelling.encode())
        if match := _FALLBACK_BYTE.fullmatch(spelling):
            return Token("byte", bytes.fromhex(match[1]))
        return Token("text", spelling.replace("▁", " ").encode())

    def spell(self, data: bytes) -> str:
        """The inverse of `read`, for text."""
        if self.byte_level:
            return data.decode("latin-1").translate(_TO_CHARACTER)
        return data.decode().replace(" ", "▁")

    def pieces(self, token: Token) -> tuple[int, ...]:
        """The ids that spell `token` here. Working from bytes keeps out BOS and U+FFFD."""
        model = self.backend.model
        if token.kind == "byte" and not self.byte_level:
            found = model.token_to_id(str(token))
            return () if found is None else (found,)
        words = [self.spell(token.data)]
        if token.kind == "added" and self.byte_level:  # it may span several words
            split = [word for word, _ in self.backend.pre_tokenizer.pre_tokenize_str(str(token))]
            words = split if "".join(split) == words[0] else words
        ids = (piece.id for word in words for piece in model.tokenize(word))
        return tuple(id_ for id_ in ids if id_ != self._unknown)

    @cached_property
    def _unknown(self) -> int | None:
        return self.backend.token_to_id(getattr(self.backend.model, "unk_token", "<unk>") or "")

    def encode(self, texts: list[str]) -> list[list[int]]:
        """The ids of each text, without BOS or EOS."""
        return [
            each.ids for each in self.backend.encode_batch_fast(texts, add_special_tokens=False)
        ]

    def portable_files(self, inherit: "Vocabulary | None" = None) -> Files:
        """Files that load alone, with no `config.json` beside them and none of them stale.

        A chat template and named special tokens that these files lack come from `inherit`.
        """
        files = dict(self.files)
        if SENTENCEPIECE in files:
            from helpers.tokens.sentencepiece import agrees

            if not agrees(files[SENTENCEPIECE], self):
                del files[SENTENCEPIECE]
        config = json.loads(files.get(CONFIG, b"{}"))
        implied = {"tokenizer_class": "PreTrainedTokenizerFast"}
        if inherit is not None:
            theirs = inherit.portable_files()
            wanted = ["tokenizer_class", "bos_token", "eos_token", "pad_token", "unk_token"]
            if "chat_template" not in config and not any("chat_template" in f for f in files):
                wanted.append("chat_template")
                files |= {name: data for name, data in theirs.items() if "chat_template" in name}
            implied |= {k: v for k, v in json.loads(theirs[CONFIG]).items() if k in wanted}
        if (
            "tokenizer_class" not in config
            and self.folder
            and (self.folder / "config.json").exists()
        ):
            loaded = tokenizer_files.auto_tokenizer(self.folder)  # GPT-2 relies on its class
            implied |= {"tokenizer_class": type(loaded).__name__, **loaded.special_tokens_map}
        files[CONFIG] = json_bytes(config | {k: v for k, v in implied.items() if k not in config})
        return files

    def write(self, folder: Path, inherit: "Vocabulary | None" = None) -> None:
        tokenizer_files.write_files(folder, self.portable_files(inherit))

    def tokenizer(self, inherit: "Vocabulary | None" = None) -> Any:
        """The transformers tokenizer, as `AutoTokenizer` loads it after a save."""
        with tempfile.TemporaryDirectory() as folder:
            self.write(Path(folder), inherit)
            return tokenizer_files.auto_tokenizer(Path(folder))


TokenizerLike = Vocabulary | Name | Any


def load_tokenizer(name: Name) -> Any:
    """The transformers tokenizer of a folder, a Hub id, `tiny`, or a SentencePiece file."""
    path = tokenizer_files.locate(name)
    if path.is_dir() and (path / CONFIG).exists():
        return tokenizer_files.auto_tokenizer(path)
    return Vocabulary.of(path).tokenizer()

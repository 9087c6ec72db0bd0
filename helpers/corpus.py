"""Read text, and hold some of it out. Every command and lesson reads through here."""

import gzip
import json
import os
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from helpers.conversations import MESSAGES, Conversation
from helpers.errors import VocabError, first_line
from helpers.names import BUILT_IN_TEXTS, Name, built_in_text, could_be_hub_id, install_hint
from helpers.sampling import stable_hash

HELD_OUT_SHARE = 0.05
_FORMATS = (".txt", ".jsonl", ".parquet")


@dataclass(frozen=True)
class Corpus:
    """Documents from files, folders, Hub data sets or the names `zh`, `zh-reviews` and `en`.

    Nothing is kept in memory: each method reads the sources again. A document is a line of a
    `.txt` file, the `field` of a record, or else its chat `messages`. Whether it is held out
    depends on its content, so every command agrees on the split, and copies of a document fall on
    the same side.
    """

    sources: Name | Sequence[Name]
    field: str = "text"
    encoding: str = "utf-8"

    @property
    def names(self) -> list[Name]:
        single = isinstance(self.sources, str | os.PathLike)
        return [self.sources] if single else list(self.sources)  # type: ignore[list-item,arg-type]

    def __str__(self) -> str:
        return ", ".join(map(str, self.names))

    def documents(self) -> Iterator[str]:
        """Every document, in order."""
        streams = [(name, self._open(name)) for name in self.names]  # a missing file fails now
        if not streams:
            raise VocabError("No corpus was given; name at least one file.")
        for name, stream in streams:
            empty = True
            for document in stream:
                if document.strip():
                    empty = False
                    yield document
            if empty:
                raise VocabError(f"{name} holds no text; give a file with one document a line.")

    def train(self) -> Iterator[str]:
        """The documents that a tokenizer or a model may learn from."""
        return (text for text in self.documents() if _rank(text) > self._cutoff)

    def held_out(self) -> Iterator[str]:
        """About one document in twenty, and at least one."""
        if not self.can_hold_out:
            raise VocabError(
                f"{self} is a single document, so none can be held out to measure with; "
                "put each document on a line of its own."
            )
        return (text for text in self.documents() if _rank(text) <= self._cutoff)

    @property
    def can_hold_out(self) -> bool:
        return self._cutoff >= 0

    @cached_property
    def _cutoff(self) -> float:
        """The held-out share, moved only if a handful of documents would all fall on one side."""
        low, high = 1.0, 0.0
        for rank in map(_rank, self.documents()):
            low, high = min(low, rank), max(high, rank)
            if low <= HELD_OUT_SHARE < high:
                return HELD_OUT_SHARE
        return low if low < high else -1.0

    def _open(self, name: Name) -> Iterable[str]:
        if name in BUILT_IN_TEXTS:
            return built_in_text(str(name))
        path = Path(name).expanduser()
        if path.is_dir():
            files = [
                file
                for file in sorted(path.rglob("*"))
                if file.is_file()
                and _format(file) in _FORMATS
                and not any(part.startswith(".") for part in file.relative_to(path).parts)
            ]
            if not files:
                raise VocabError(f"{name} holds no {', '.join(_FORMATS)} file.")
            return (document for file in files for document in self._read_file(file))
        if path.is_file():
            if _format(path) not in (*_FORMATS, ""):
                raise VocabError(f"{name}: unknown format; use one of {', '.join(_FORMATS)}.")
            return self._read_file(path)
        repo, _, subset = str(name).partition(":")
        if isinstance(name, str) and could_be_hub_id(repo) and _format(path) not in _FORMATS:
            return self._read_data_set(name, repo, name=subset or None)
        raise VocabError(f"{name}: no such file or folder.")

    def _read_file(self, path: Path) -> Iterator[str]:
        if _format(path) == ".parquet":
            return self._read_parquet(path)
        lines = read_lines(path, self.encoding)
        if _format(path) == ".jsonl":
            return (self._parse(line, f"{path}, line {n}") for n, line in lines)
        return (line for _, line in lines)

    def _parse(self, line: str, where: str) -> str:
        try:
            text = self._text_of(json.loads(line), where)
            text.encode()  # JSON can spell half of a surrogate pair, which is not text
        except ValueError as error:
            raise VocabError(f"{where} is not one JSON record of text ({error}).") from error
        return text

    def _read_parquet(self, path: Path) -> Iterator[str]:
        try:
            from pyarrow import ArrowException, parquet
        except ImportError as error:
            raise _needs_data_extra(path) from error
        try:
            with parquet.ParquetFile(path) as file:
                column = self._field_of(dict.fromkeys(file.schema_arrow.names), str(path))
                for batch in file.iter_batches(1024, columns=[column]):
                    yield from (self._text_of(row, str(path)) for row in batch.to_pylist())
        except ArrowException as error:
            raise VocabError(f"{path} is not a whole Parquet file ({error}).") from error

    def _read_data_set(self, label: str, repo: str, name: str | None) -> Iterator[str]:
        try:
            from datasets import load_dataset
        except ImportError as error:
            raise _needs_data_extra(label) from error
        try:
            records = load_dataset(repo, name, split="train", streaming=True)
        except (OSError, ValueError) as error:
            cause = first_line(error)
            raise VocabError(f"{label} is neither a file nor a Hub data set ({cause}).") from error
        yield from (self._text_of(record, label) for record in records)

    def _field_of(self, record: Any, where: str) -> str:
        fields = record if isinstance(record, dict) else {}
        for field in (self.field, MESSAGES):
            if field in fields:
                return field
        found = ", ".join(fields) or "no fields"
        raise VocabError(f"{where} has no field '{self.field}' (it has {found}); set --field.")

    def _text_of(self, record: Any, where: str) -> str:
        field = self._field_of(record, where)
        if isinstance(record[field], list):
            return Conversation.of(record[field], f"{where}: field '{field}'")
        if not isinstance(record[field], str | None):
            raise VocabError(f"{where}: field '{field}' is not text; set --field.")
        return record[field] or ""


Text = Corpus | Name | Sequence[Name]


def as_corpus(text: Text) -> Corpus:
    return text if isinstance(text, Corpus) else Corpus(text)


def read_lines(path: Path, encoding: str = "utf-8") -> Iterator[tuple[int, str]]:
    """The numbered non-blank lines of a plain or gzipped file, without BOM or line ends."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    advice = "name its encoding with --encoding, such as gb18030, utf-16 or cp1252"
    try:
        with opener(path, "rt", encoding=encoding) as file:
            for number, raw in enumerate(file, 1):
                line = raw.removeprefix("\ufeff").removesuffix("\n")
                if "\0" in line:  # UTF-16 without a BOM can pass for UTF-8
                    raise VocabError(f"{path}, line {number} holds a NUL byte; {advice}.")
                if line.strip():
                    yield number, line
    except UnicodeError as error:
        raise VocabError(f"{path} is not {encoding} text; {advice}.") from error
    except (OSError, EOFError, LookupError, zlib.error) as error:
        raise VocabError(f"{path} cannot be read ({error}).") from error


def _rank(document: str) -> float:
    """A number in [0, 1) that spacing, letter case and accent encoding do not change."""
    return stable_hash(unicodedata.normalize("NFC", "".join(document.split())).lower()) / 2**48


def _format(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _needs_data_extra(source: Name) -> VocabError:
    return VocabError(f"Reading {source} needs more packages; {install_hint('data')}.")

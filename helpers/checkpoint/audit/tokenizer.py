"""Checks of the tokenizer's files and of the ids in the configs."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokenizers import models

from helpers.checkpoint.audit.findings import Finding, Suspects, finding
from helpers.checkpoint.folder import Checkpoint
from helpers.errors import VocabError
from helpers.folders import read_json
from helpers.tokens import sentencepiece
from helpers.tokens.encoding import encode
from helpers.tokens.files import CONFIG, MAIN, SENTENCEPIECE, auto_tokenizer, renumber
from helpers.tokens.vocabulary import Vocabulary


def check_files(folder: Path, vocabulary: Vocabulary) -> Iterator[Finding]:
    """Every other statement of the vocabulary must agree with `tokenizer.json` as it loads."""

    def wrong(declared: dict[str, Any]) -> list[str]:
        return [t for t, id_ in declared.items() if vocabulary.backend.token_to_id(t) != int(id_)]

    def optional(name: str) -> dict[str, Any]:
        return read_json(folder / name) if (folder / name).exists() else {}

    spec = optional(MAIN)
    if moved := wrong({token["content"]: token["id"] for token in spec.get("added_tokens", [])}):
        yield finding("id-collision", f"{moved[0]!r} does not load at the id that {MAIN} declares.")
    if renumber(spec.get("post_processor") or {}, vocabulary.backend):
        yield finding("special-ids", f"The post-processor in {MAIN} inserts another token's id.")

    plain = sum(token.kind != "added" for token in vocabulary.tokens)
    decoder = optional(CONFIG).get("added_tokens_decoder", {})
    stale = {
        f"added_tokens_decoder in {CONFIG}": wrong({t["content"]: i for i, t in decoder.items()}),
        "added_tokens.json": wrong(optional("added_tokens.json")),
        "vocab.json": (words := optional("vocab.json")) and (wrong(words) or len(words) < plain),
        "tekken.json": (tekken := optional("tekken.json"))
        and tekken.get("config", {}).get("default_vocab_size") != len(vocabulary),
    }
    if spec and (merges := folder / "merges.txt").exists():
        stale["merges.txt"] = len(merges.read_bytes().splitlines()) < len(spec["model"]["merges"])
    for model in folder.glob(f"{SENTENCEPIECE}*"):
        stale[model.name] = not sentencepiece.agrees(model.read_bytes(), vocabulary)
    for name, differs in stale.items():
        if differs:
            yield finding("stale-file", f"{name} describes another vocabulary.")


def check_tokens(suspects: Suspects) -> Iterator[Finding]:
    vocabulary = suspects.vocabulary
    backend, dead, partial = vocabulary.backend, [], []
    # Llama 3 also takes a whole word as it stands, but a token that needs that is as good as dead.
    if isinstance(backend.model, models.BPE):
        backend.model.ignore_merges = False
    for id_ in suspects.ids:
        token = vocabulary.tokens[id_]
        if token.kind != "text":
            continue
        whole = str(token).encode() == token.data
        if not whole:
            partial.append(id_)
        split = vocabulary.byte_level and whole and token.data.strip()
        spans = split and len(backend.pre_tokenizer.pre_tokenize_str(str(token))) > 1
        if isinstance(backend.model, models.BPE) and (spans or vocabulary.pieces(token) != (id_,)):
            dead.append(id_)
    yield from suspects.report("dead-tokens", dead, "Tokens that can never be produced")
    if suspects.layout:
        what = "New tokens that hold part of a character"
        yield from suspects.report("partial-characters", partial, what, fault=False)
    garbled = [
        id_
        for id_, token in backend.get_added_tokens_decoder().items()
        if "\ufffd" in backend.decode([id_], skip_special_tokens=False).replace(token.content, "")
        or (vocabulary.byte_level and backend.decode([id_], False) != token.content)
    ]
    if garbled:
        yield finding("round-trip", f"Added tokens that decode wrongly: {suspects.name(garbled)}.")


def check_loader(folder: Path, suspects: Suspects) -> Iterator[Finding]:
    """`AutoTokenizer` adds whatever special tokens its class or its config names, and a model's
    own class puts its own pre-tokenizer in place of the file's."""
    vocabulary = suspects.vocabulary
    try:
        loaded = auto_tokenizer(folder)
    except VocabError as error:
        yield finding("loader-disagrees", f"{error}")
        return
    ours, name = vocabulary.backend.get_vocab(), type(loaded).__name__
    if differing := sorted(ours.items() ^ loaded.get_vocab().items()):
        what = f"{name} and {MAIN} disagree on whether {differing[0][0]!r} is id {differing[0][1]}."
        yield finding("loader-disagrees", what)
    elif suspects.layout and suspects.ids and vocabulary.byte_level:
        texts = [str(vocabulary.tokens[id_]) for id_ in suspects.ids]
        both = zip(suspects.ids, vocabulary.encode(texts), encode(loaded, texts), strict=True)
        split = [id_ for id_, by_file, by_class in both if by_file == [id_] != by_class]
        yield from suspects.report("loader-splits", split, f"New tokens that {name} cuts apart")


def check_special_ids(checkpoint: Checkpoint, vocabulary: Vocabulary) -> Iterator[Finding]:
    """BOS and EOS in the configs must be special tokens, if the tokenizer has such."""
    named = json.loads(vocabulary.portable_files()[CONFIG])
    files = {"config.json": (checkpoint.config.get("text_config") or {}) | checkpoint.config}
    if (path := checkpoint.folder / "generation_config.json").exists():
        files[path.name] = read_json(path)
    for name, config in files.items():
        for key in ("bos_token", "eos_token"):
            given, token = config.get(f"{key}_id"), named.get(key)
            content = token["content"] if isinstance(token, dict) else token
            right = vocabulary.backend.token_to_id(content) if content else None
            ids: list[Any] = given if isinstance(given, list) else [given]
            if given is None or right is None or right in ids:
                continue
            if not any(
                0 <= i < len(vocabulary) and vocabulary.tokens[i].kind == "added" for i in ids
            ):
                what = f"{key}_id in {name} is {given}, but {content!r} is id {right}."
                yield finding("special-ids", what)

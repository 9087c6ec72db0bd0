"""Expand a checkpoint on disk, tensor by tensor.

Tensors that cannot be the vocabulary's start copying before torch is even imported, so the imports
in this module are late on purpose.
"""

import math
import os
import re
import shutil
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from helpers.checkpoint import configs, writing
from helpers.checkpoint.copying import Copier
from helpers.checkpoint.folder import INDEX, PICKLE, SAFETENSORS, Checkpoint, companions
from helpers.checkpoint.record import Expansion
from helpers.checkpoint.writing import Entry, SafetensorsFile, Shards
from helpers.errors import VocabError
from helpers.folders import check_target, read_json, staged, write_json
from helpers.names import Name
from helpers.tokens.files import MAIN, SENTENCEPIECE, write_files
from helpers.tokens.layout import Layout
from helpers.tokens.vocabulary import TokenizerLike, Vocabulary

if TYPE_CHECKING:
    from helpers.checkpoint.structure import Structure
    from helpers.rows.initializers import Initializer


def expand_checkpoint(
    old_model: Name | Checkpoint,
    new_tokenizer: TokenizerLike,
    new_model: Name,
    *,
    old_tokenizer: TokenizerLike | None = None,
    init: "str | Initializer" = "mean_of_pieces",
    seed: int = 0,
    untie: bool = False,
    pad_to_multiple_of: int = 1,
    max_shard_size: int | str | None = None,
    file_format: Literal["safetensors", "bin"] = "safetensors",
    num_shards: int | None = None,
    hard_links: bool = False,
    plots: bool = False,
    progress: bool = False,
) -> Expansion:
    """Write `old_model`, grown to fit `new_tokenizer`, into the new or empty folder `new_model`.

    Old rows and all other tensors keep their bits. The shards mirror the source's unless
    `max_shard_size` or `file_format` says otherwise. `num_shards` is only checked.
    """
    check_target(new_model)
    source = old_model if isinstance(old_model, Checkpoint) else Checkpoint.open(old_model)
    limit = None if max_shard_size is None else writing.parse_size(max_shard_size)
    if num_shards not in (None, len(source.metadata)):
        raise VocabError(
            f"{source.folder} has {len(source.metadata)} shards, not {num_shards}; "
            "leave --num_shards out."
        )
    if file_format not in ("safetensors", "bin") or (file_format == "bin" and limit):
        raise VocabError("Write 'safetensors', of any shard size, or a single 'bin' file.")
    if source.native and (limit or file_format == "bin"):
        raise VocabError(f"{source.folder} is in Mistral's format, which is written as it is.")
    mirrored = not (limit or file_format == "bin" or source.pickled)
    untouched = _untouched(source) if mirrored else {}
    whole = [file for file, held in untouched.items() if len(held) == len(source.names_in(file))]
    linked = whole if hard_links else []
    size = sum(tensor.nbytes for tensor in source.tensors.values() if tensor.file not in linked)

    with staged(new_model, [source.folder]) as out:
        free = shutil.disk_usage(out).free
        _check_space(new_model, size, free)
        with Copier(size, progress) as copier:
            begun: dict[str, SafetensorsFile | None] = {}  # None: the file needs nothing more
            for file, held in untouched.items():
                begun[file.name] = _begin(source, file, held, out, file in linked, copier)
            old = source.folder if old_tokenizer is None else old_tokenizer
            expansion = _write_tokenizer(out, source, old, new_tokenizer, init, seed)
            if expansion.layout.changes_nothing and not untie and pad_to_multiple_of == 1:
                raise VocabError("The new tokenizer is the same as the old one; grow it first.")
            entries, structure, tied = _grow(source, expansion, init, untie, pad_to_multiple_of)
            copier.bar.total += _nbytes(entries) - sum(t.nbytes for t in source.tensors.values())
            _check_space(new_model, copier.bar.total, free)
            if file_format == "bin" or (source.native and source.pickled):
                name = next(iter(source.metadata)).name if source.native else PICKLE
                writing.write_pickle(out / name, entries, copier)
            else:
                _write_shards(out, source, entries, limit, begun, copier)
        rows = entries[structure.names["inputs"][0]].shape[0]
        _write_configs(out, source, structure, expansion.layout, rows, tied)
        expansion = replace(expansion, steps=getattr(init, "steps", None))
        expansion.write(out)
        if plots:
            from helpers.checkpoint.plots import save_embedding_plots

            name = structure.names["inputs"][0]
            save_embedding_plots(source.tensors[name], Checkpoint.open(out).tensors[name], out)
    if expansion.without_pieces:
        warnings.warn(
            "These new tokens have no old pieces, so they start at the global mean: "
            + ", ".join(map(repr, expansion.without_pieces)),
            stacklevel=2,
        )
    return expansion


def _untouched(source: Checkpoint) -> dict[Path, dict[str, Entry]]:
    """For each file, the tensors that the headers alone show to be none of the vocabulary's."""
    sizes = set(configs.vocabulary_sizes(source.config))
    known = "vocab_size" in (source.config.get("text_config") or source.config)
    untouched: dict[Path, dict[str, Entry]] = {file: {} for file in source.metadata}
    for name, tensor in source.tensors.items():
        if known and not sizes & set(tensor.shape) and tensor.nbytes % 8 == 0:  # keep alignment
            untouched[tensor.file][name] = Entry(tensor)
    return untouched


def _begin(
    source: Checkpoint, file: Path, held: dict[str, Entry], out: Path, link: bool, copier: Copier
) -> SafetensorsFile | None:
    names, target = source.names_in(file), out / file.name
    if len(held) < len(names):
        begun = SafetensorsFile(target, names, source.metadata[file], copier)
        begun.copy(held)
        return begun
    if link:
        os.link(file.resolve(), target)
    else:
        target.touch()
        copier.bar.total += file.stat().st_size - _nbytes(held)  # its header is copied too
        copier.copy(file, 0, target, 0, file.stat().st_size)
    return None


def _check_space(target: Name, needed: float, free: int) -> None:
    if needed > free:
        raise VocabError(
            f"{target} needs {needed / 1e9:.2f} GB but its disk has {free / 1e9:.2f} GB free; "
            "make room or write elsewhere."
        )


def _nbytes(entries: dict[str, Entry]) -> int:
    return sum(entry.nbytes for entry in entries.values())


def _write_tokenizer(
    out: Path, source: Checkpoint, old: TokenizerLike, new: TokenizerLike, init: Any, seed: int
) -> Expansion:
    """Both tokenizers are large, so they are used and dropped before any rows are read."""
    old, new = Vocabulary.of(old), Vocabulary.of(new)
    layout = Layout.between(old, new)
    if (source.folder / MAIN).exists() and old.folder != source.folder:
        own = Vocabulary.of(source.folder).spellings
        if own not in (old.spellings, new.spellings):  # else trained rows might pass for padding
            raise VocabError(
                f"The tokenizers do not match: {old.name} is not the one in {source.folder}. "
                "Leave --old-tokenizer out, or remove the wrong one from that folder."
            )
    files = new.portable_files(inherit=old)
    if source.native and SENTENCEPIECE in files:  # Mistral's loader reads the version off the name
        version = re.search(r"\.v\d\w*$", str(new.name))
        files = {SENTENCEPIECE + (version[0] if version else ""): files[SENTENCEPIECE]}
    write_files(out, files)
    name = init.replace("-", "_") if isinstance(init, str) else getattr(init, "__name__", "custom")
    bare = [str(new.tokens[i]) for i, p in zip(layout.new_ids, layout.pieces, strict=True) if not p]
    from_pieces = name in ("mean_of_pieces", "asymmetric", "calibrated")
    return Expansion(layout, name, seed, tuple(bare if from_pieces else ()))


def _grow(
    source: Checkpoint, expansion: Expansion, init: Any, untie: bool, pad_to_multiple_of: int
) -> "tuple[dict[str, Entry], Structure, bool]":
    """Every tensor of the result, the source's structure, and whether the result is tied."""
    from helpers.checkpoint.structure import read_structure
    from helpers.rows.grow import grow_tables
    from helpers.rows.initializers import OldRows

    structure = read_structure(source)
    names = dict(structure.names)
    if not structure.config_tied and not names["head"]:
        raise VocabError(
            f"{source.folder} stores no head, but its config says that the head is not tied; "
            "set tie_word_embeddings to true or restore the head."
        )
    # Two different matrices are untied whatever the config says; tying them would lose the head.
    tied = structure.config_tied and not untie and structure.tensors_tied(source)
    if not tied and not structure.can_untie:
        raise VocabError(f"{source.folder}: this architecture always ties its head to its inputs.")
    if not tied and names["head"] == names["inputs"]:
        raise VocabError(f"{source.folder} stores only its head; load and save it, then untie.")
    stored: dict[str, Any] = {role: structure.table(source, role) for role in names}
    old = OldRows(**stored, tied=tied)
    tables = grow_tables(expansion.layout, old, init, expansion.seed, pad_to_multiple_of)
    grown = {role: Entry(stored[role], table) for role, table in tables.items()}
    if not tied:
        names["head"] = names["head"] or [structure.head_name]
    entries = {name: Entry(tensor) for name, tensor in source.tensors.items()}
    entries |= {name: grown.get(role, grown["inputs"]) for role in names for name in names[role]}
    return entries, structure, tied


def _write_shards(
    out: Path,
    source: Checkpoint,
    entries: dict[str, Entry],
    limit: int | None,
    begun: dict[str, SafetensorsFile | None],
    copier: Copier,
) -> None:
    shards: Shards = {}
    if limit or source.pickled:
        shards = writing.split_by_size(entries, limit or writing.parse_size("5GB"))
    else:
        for name, entry in entries.items():
            home = source.tensors.get(name, entry.stored).file
            shards.setdefault(home.name, {})[name] = entry
    marks = next(iter(source.metadata.values()))
    files = begun or {
        n: SafetensorsFile(out / n, held, marks, copier) for n, held in shards.items()
    }
    writing.finish_files({file: shards[name] for name, file in files.items() if file})
    if not source.native and list(shards) != [SAFETENSORS]:
        metadata = (source.index or {}).get("metadata", {}) | {"total_size": _nbytes(entries)}
        if "total_parameters" in metadata:
            metadata["total_parameters"] = sum(math.prod(e.shape) for e in set(entries.values()))
        homes = {name: file for file, held in shards.items() for name in held}
        index = {"metadata": metadata, "weight_map": dict(sorted(homes.items()))}
        write_json(out / (SAFETENSORS + INDEX), index)


def _write_configs(
    out: Path, source: Checkpoint, structure: "Structure", layout: Layout, rows: int, tied: bool
) -> None:
    for file in companions(source.folder):
        if file.name.endswith("config.json"):
            settings = configs.updated(read_json(file), layout, structure.rows, rows)
            write_json(out / file.name, settings)
        else:
            shutil.copyfile(file, out / file.name)
    config = configs.updated(source.config, layout, structure.rows, rows)
    configs.add_changed_defaults(config, structure.full_config, layout, structure.rows)
    text = config.setdefault(structure.text_key, {}) if structure.text_key else config
    text["vocab_size"] = rows
    if structure.config_tied and not tied:
        config["tie_word_embeddings"] = text["tie_word_embeddings"] = False
    if source.native:  # as Mistral's script does
        config = {k: v for k, v in config.items() if k != "lora" and (k != "moe" or v)}
    write_json(out / source.config_name, config)

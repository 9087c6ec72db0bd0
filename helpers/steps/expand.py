"""`vocabx expand`: grow a checkpoint's embedding matrix and LM head to fit a new tokenizer."""

import warnings
from pathlib import Path
from typing import Literal

from helpers.checkpoint.reader import Checkpoint
from helpers.checkpoint.record import Expansion
from helpers.checkpoint.tokenizer import SavedTokenizer, save_tokenizer
from helpers.checkpoint.writer import CheckpointWriter, Storage
from helpers.data.corpus import CorpusLike, as_corpus
from helpers.errors import VocabError
from helpers.files.hub import NameOrPath
from helpers.files.output import check_output, staged_output
from helpers.steps.model_card import write_card
from helpers.tokens.layout import Layout
from helpers.tokens.vocabulary import TokenizerLike
lazy from helpers.checkpoint.plots import save_embedding_plots
lazy from helpers.checkpoint.surgery import grow_checkpoint
lazy from helpers.initializers.calibrated.budget import Budget
lazy from helpers.initializers.interface import Initializer
lazy from helpers.initializers.registry import DataDriven, check_inputs, find_initializer
lazy from helpers.model.device import Hardware


def expand_checkpoint(
    old_model: NameOrPath | Checkpoint,
    new_tokenizer: TokenizerLike,
    new_model: NameOrPath,
    *,
    old_tokenizer: TokenizerLike | None = None,
    init: str | Initializer | None = None,
    corpus: CorpusLike | None = None,
    budget: Budget | None = None,
    hardware: Hardware | None = None,
    seed: int = 0,
    untie: bool = False,
    pad_to_multiple_of: int = 1,
    max_shard_size: int | str | None = None,
    file_format: Literal["safetensors", "bin"] = "safetensors",
    num_shards: int | None = None,
    hard_links: bool = False,
    plots: bool = False,
    saved: Path | None = None,
    progress: bool = False,
) -> Expansion:
    """Write a copy of a checkpoint with one new row per new token in `embed_tokens` and `lm_head`.

    The old rows and all other tensors keep their bits. They are copied from file to file, so
    unless the initializer has to run the model, the model is never loaded.

    Args:
        old_model: The base model: a folder, a Hub id or `tiny`. It is only read.
        new_tokenizer: The grown tokenizer, as an object, a folder or a file. It must have every
            old token, though their ids may have moved and special tokens may be renamed.
        new_model: A new or empty folder for the result.
        old_tokenizer: The base model's tokenizer, if that is not in the model's folder.
        init: How to initialize the new embeddings: `"calibrated"`, a name in `INITIALIZERS`, or a
            function `(layout, old, seed) -> NewRows`. The default is `"calibrated"` if there is a
            `corpus`, and otherwise `"mean_of_pieces"`, the subword mean.
        corpus: Target-language text, to whose training set a data-driven initializer is fitted.
        budget: How long a data-driven initializer works.
        hardware: The device and the precision in which a data-driven initializer runs the model.
        seed: Seeds the initializer. The same seed gives the same bytes.
        untie: Whether to give a model with tied embeddings an LM head of its own.
        pad_to_multiple_of: Add padding rows until the number of rows is a multiple of this. Their
            logit is never the largest.
        max_shard_size: Split the weights into shards of this size, such as `"5GB"`, `"500MiB"` or
            a number of bytes. By default the output has the same shards as the source.
        file_format: `"safetensors"`, or `"bin"` for a single `pytorch_model.bin`.
        num_shards: The number of shards that the source is expected to have. It is only checked.
        hard_links: Whether to link unchanged shards instead of copying them. The two models then
            share those files.
        plots: Whether to save heat maps of the old and new embedding matrices in `new_model`.
        saved: A folder in which a data-driven initializer caches its result for a repeated call.
        progress: Whether to show progress bars.

    Returns:
        The record of the expansion, which is also written to `expansion.json`. If `old_model` was
        itself expanded, the record's layout covers both expansions.
    """
    # 1. Read the checkpoint's headers, and refuse bad options before any work.
    check_output(new_model)
    source = old_model if isinstance(old_model, Checkpoint) else Checkpoint.open(old_model)
    source.require_shards(num_shards)
    storage = Storage(file_format, max_shard_size, hard_links)
    storage.check(source)
    old_tokenizer = source.folder if old_tokenizer is None else old_tokenizer

    with staged_output(new_model, [source.folder]) as out:
        # 2. Start copying the transformer layers in the background. They do not change.
        with CheckpointWriter(source, out, storage, source.backbone_names(), progress) as writer:
            # 3. Compare the tokenizers to find the new ids and their subwords. Save the new one.
            tokens = save_tokenizer(old_tokenizer, new_tokenizer, source, out)
            earlier = _earlier_expansion(source, tokens)
            if tokens.layout.changes_nothing and not untie and pad_to_multiple_of == 1:
                raise VocabError("The new tokenizer is the same as the old one; grow it first.")

            # 4. Choose the initializer, and give it the model and the corpus if it needs them.
            #    This is the first use of torch, which is imported while the disk has work to do.
            initializer = find_initializer(init, has_corpus=corpus is not None)
            check_inputs(initializer, has_corpus=corpus is not None, has_budget=budget is not None)
            if isinstance(initializer, DataDriven) and corpus is not None:
                texts = as_corpus(corpus).without_validation()
                data = source.folder, old_tokenizer, new_tokenizer, texts
                initializer = initializer.create(
                    *data, budget, hardware=hardware, saved=saved, progress=progress
                )

            # 5. Add the new rows to the embedding matrix and the LM head, and write both.
            surgery = grow_checkpoint(
                source,
                _not_twice(tokens.layout, earlier),
                initializer,
                seed=seed,
                untie=untie,
                pad_to_multiple_of=pad_to_multiple_of,
            )
            writer.finish(surgery.tensors)

        # 6. Update vocab_size and the special token ids in the configs, and record what was done.
        surgery.write_configs(out)
        layout = earlier.then(surgery.layout) if earlier else surgery.layout
        at_global_mean = tokens.no_subwords if initializer.uses_subwords else ()
        expansion = Expansion(
            layout, initializer.name, seed, at_global_mean, initializer.steps, tokens.new_digest
        )
        expansion.write(out)
        if not source.native:
            tokens.check_as_loaded(out)
        write_card(out, source.folder)
        if plots:
            _save_plots(source, out, surgery.embedding_name)

    if at_global_mean:
        warnings.warn(
            "These new tokens have no subwords in the old tokenizer, so they start at the global "
            f"mean: {', '.join(map(repr, at_global_mean))}",
            stacklevel=2,
        )
    return expansion


def _earlier_expansion(source: Checkpoint, tokens: SavedTokenizer) -> Layout | None:
    """The layout of the expansion that made `source`, whose new tokens are still new."""
    record = Expansion.read(source.folder)
    if record:
        record.require_tokenizer(source.folder, tokens.layout.old_size, tokens.old_digest)
    return record.layout if record else None


def _not_twice(layout: Layout, earlier: Layout | None) -> Layout:
    """Do not initialize a special token again that an earlier expansion has initialized."""
    return layout.keeping({*layout.reused_ids} & {*earlier.new_ids}) if earlier else layout


def _save_plots(source: Checkpoint, out: Path, name: str) -> None:

    save_embedding_plots(source.tensors[name], Checkpoint.open(out).tensors[name], out)

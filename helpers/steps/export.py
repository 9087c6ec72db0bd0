"""`vocabx export`: write a checkpoint as a GGUF file, with a Modelfile for Ollama."""

import re
import warnings
from pathlib import Path

lazy import gguf
lazy from transformers import PreTrainedTokenizerBase

from helpers.checkpoint.reader import Checkpoint, licence_files
from helpers.errors import VocabError
from helpers.files.hub import NameOrPath, hub_id
from helpers.files.json_io import read_json
from helpers.files.output import check_output, staged_output
from helpers.files.packages import install_hint, is_installed
from helpers.steps.model_card import write_card
from helpers.tokens.loading import load_tokenizer
lazy from helpers.checkpoint.gguf.architecture import EMBEDDINGS, Architecture
lazy from helpers.checkpoint.gguf.modelfile import modelfile
lazy from helpers.checkpoint.gguf.tokenizer import GgufTokenizer
lazy from helpers.checkpoint.gguf.weights import write_file

TYPES = ("Q8_0", "Q5_0", "Q4_0", "BF16", "F16", "F32")


def export_gguf(
    model: NameOrPath, out: NameOrPath, *, quantize: str | None = None, progress: bool = False
) -> Path:
    """Write a Llama, Mistral, Qwen2 or Qwen3 checkpoint as a GGUF file for llama.cpp and Ollama.

    The weights are streamed, so the model is never loaded. A tokenizer that llama.cpp has no equal
    of is refused, and there is a warning if only certain prompts would get other ids.

    Args:
        model: The checkpoint, expanded or not: a folder, a Hub id or `tiny`.
        out: A new or empty folder, which gets the GGUF file, a `Modelfile` and a model card.
        quantize: The type of the matrices: `"Q8_0"`, `"Q5_0"`, `"Q4_0"`, `"BF16"`, `"F16"` or
            `"F32"`. The default is the checkpoint's own, which loses nothing. The embedding matrix
            and the LM head never get fewer than 8 bits.
        progress: Whether to show a progress bar.

    Returns:
        The path of the GGUF file.
    """
    if quantize is not None and quantize.upper() not in TYPES:
        raise VocabError(
            f"Cannot write the type '{quantize}'; choose from {', '.join(TYPES)}. For another, "
            "export without --quantize, and give that file to llama.cpp's llama-quantize."
        )
    if not is_installed("gguf"):
        raise VocabError(f"To export a model, {install_hint('gguf')}.")
    target, source = check_output(out), Checkpoint.open(model)
    architecture = Architecture(source)
    embeddings = architecture.tensors[EMBEDDINGS].stored
    kind = (quantize or embeddings.dtype.replace("F64", "F32")).upper()
    name = (hub_id(source.folder) or source.folder.resolve().name).rpartition("/")[2]
    file = f"{re.sub(r'[^\w.]+', '-', name).strip('-.') or 'model'}-{kind}.gguf"

    writer = gguf.GGUFWriter(None, architecture.name)
    architecture.describe(writer)
    for_ollama, notes = _add_tokenizer(writer, source, str(model), embeddings.shape[0], file)
    with staged_output(out, [source.folder]) as folder:
        (folder / "Modelfile").write_bytes(for_ollama.encode())
        for licence in licence_files(source.folder):
            (folder / licence.name).write_bytes(licence.read_bytes())
        write_card(folder, source.folder, gguf_file=file, limits=notes)
        write_file(writer, folder / file, architecture.tensors, kind, progress)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return target / file


def _add_tokenizer(
    writer: gguf.GGUFWriter, source: Checkpoint, name: str, rows: int, file: str
) -> tuple[str, list[str]]:
    """Return the Modelfile and any warnings. The tokenizer is freed before the weights are read."""
    tokenizer = load_tokenizer(source.folder)
    tokens, stop_ids = GgufTokenizer(tokenizer, name), _stop_ids(source, tokenizer)
    tokens.describe(writer, rows, stop_ids)
    return modelfile(file, tokenizer, stop_ids, tokens.notes), tokens.notes


def _stop_ids(source: Checkpoint, tokenizer: PreTrainedTokenizerBase) -> list[int]:
    """The tokenizer's EOS, and every other id at which transformers stops generating."""
    file = source.folder / "generation_config.json"
    listed = (read_json(file) if file.exists() else source.config).get("eos_token_id")
    ids = [tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])]
    return [id_ for id_ in dict.fromkeys(ids) if isinstance(id_, int) and id_ < len(tokenizer)]

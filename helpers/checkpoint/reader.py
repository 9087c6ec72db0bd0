"""Open a checkpoint: find its config, weights and other files without loading them."""

from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from helpers.checkpoint.configs import vocabulary_sizes
from helpers.checkpoint.tensors import StoredTensor, read_tensors
from helpers.errors import VocabError
from helpers.files.hub import NameOrPath, model_folder
from helpers.files.json_io import read_json
from helpers.tokens.files import TOKENIZER_FILES

SAFETENSORS, PICKLE = "model.safetensors", "pytorch_model.bin"
INDEX = ".index.json"
_NATIVE = ("consolidated.safetensors", "consolidated.00.pth")
# What comes along is listed, so that no second copy of the unexpanded weights can.
_LICENCES = (
    *("licen[cs]e*", "notice*", "copying*", "*policy*"),
    *("*licen[cs]e*.md", "*notice*.md", "*terms*.md"),
)
_SETTINGS = ("*.py", "*.jinja", "generation_config.json", "*processor_config.json")


@dataclass(frozen=True)
class Checkpoint:
    """A model's folder, in Hugging Face's format or in Mistral's."""

    folder: Path
    config: dict[str, Any]
    tensors: dict[str, StoredTensor]
    metadata: dict[Path, dict[str, str]]  # one entry for each weights file
    index: dict[str, Any] | None
    native: bool  # Mistral's own format: params.json and consolidated weights

    @classmethod
    def open(cls, name: NameOrPath, *, prefer_native: bool = False) -> Checkpoint:
        """Read and check the headers. A download may hold both formats; only one is opened."""
        folder = model_folder(name)
        if (folder / "adapter_config.json").exists():
            raise VocabError(
                f"{name} is a PEFT adapter; merge it into its base with merge_and_unload(), "
                "save that, and expand the result."
            )
        standard = [base + end for base in (SAFETENSORS, PICKLE) for end in ("", INDEX)]
        order = [*_NATIVE, *standard] if prefer_native else [*standard, *_NATIVE]
        found = next((file for file in order if (folder / file).is_file()), None)
        if found is None:
            raise VocabError(
                f"{name} has no weights: none of {', '.join(order)}. Give the model's whole "
                "folder; convert GGUF and other formats to safetensors first."
            )
        if found in _NATIVE and (folder / "consolidated.01.pth").exists():
            raise VocabError(f"{name} is split for model parallelism; convert it to one file.")
        config = read_json(folder / ("params.json" if found in _NATIVE else "config.json"))
        index = read_json(folder / found) if found.endswith(INDEX) else None
        files = [folder / found] if index is None else _shards(folder / found, index)
        tensors: dict[str, StoredTensor] = {}
        metadata = {}
        for file in files:
            held, metadata[file] = read_tensors(file)
            if twice := sorted(held.keys() & tensors.keys()):
                raise VocabError(f"{name} stores {twice[0]} in two shards; download it again.")
            tensors |= held
        for tensor, shard in index["weight_map"].items() if index else ():
            if tensor not in tensors:
                raise VocabError(f"{folder / shard} lacks {tensor}, which the index promises.")
        return cls(folder, config, tensors, metadata, index, found in _NATIVE)

    def names_in(self, file: Path) -> list[str]:
        return [name for name, tensor in self.tensors.items() if tensor.file == file]

    def backbone_names(self) -> list[str]:
        """The tensors whose shapes alone show that they do not depend on the vocabulary size."""
        if "vocab_size" not in (self.config.get("text_config") or self.config):
            return []
        sizes = set(vocabulary_sizes(self.config))
        return [
            name
            for name, tensor in self.tensors.items()
            # These are written first, so one of an odd length would misalign all that follow.
            if not sizes & set(tensor.shape) and tensor.nbytes % 8 == 0
        ]

    def require_shards(self, count: int | None) -> None:
        if count not in (None, len(self.metadata)):
            raise VocabError(
                f"{self.folder} has {len(self.metadata)} shards, not {count}; "
                "leave --num_shards out."
            )

    @property
    def config_name(self) -> str:
        return "params.json" if self.native else "config.json"

    @property
    def quantized(self) -> bool:
        configs = self.config, self.config.get("text_config") or {}
        return any(each.get("quantization_config") or each.get("quantization") for each in configs)

    @property
    def pickled(self) -> bool:
        return any(file.suffix != ".safetensors" for file in self.metadata)


def companion_files(folder: Path) -> list[Path]:
    """Licences and settings: files that stay valid when the weights change. A card does not."""
    return _matching(folder, (*_LICENCES, *_SETTINGS))


def licence_files(folder: Path) -> list[Path]:
    return _matching(folder, _LICENCES)


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return [
        file
        for file in sorted(folder.iterdir())
        if file.is_file()
        and any(fnmatch(file.name.lower(), pattern) for pattern in patterns)
        and not any(fnmatch(file.name, pattern) for pattern in TOKENIZER_FILES)
    ]


def _shards(path: Path, index: dict[str, Any]) -> list[Path]:
    names = index.get("weight_map")
    if not isinstance(names, dict) or not names:
        raise VocabError(f"{path} has no weight_map; download it again.")
    for name in map(str, names.values()):
        # Judge the name, not where it resolves: the Hub's cache is made of symbolic links.
        if Path(name).name != name or "\\" in name or name in ("", ".."):
            raise VocabError(
                f"{path} names '{name}', which is outside its folder; do not trust it."
            )
        if not (path.parent / name).is_file():
            raise VocabError(f"{path} names {name}, which is missing; download it again.")
    return [path.parent / name for name in sorted(set(names.values()))]

"""Find the local folder of a model that is given as a path, a Hugging Face Hub id or `tiny`."""

import os
import re
from pathlib import Path

lazy from huggingface_hub import snapshot_download, try_to_load_from_cache

from helpers.errors import VocabError, first_line

NameOrPath = str | os.PathLike[str]

_TINY = Path(__file__).parents[1] / "course" / "tiny"
_SMALL_FILES = ["*.json", "*.model", "*.model.v*", "*.txt", "*.jinja", "*.md", "LICEN*", "NOTICE*"]
# A repository may hold the same weights in several formats. The first that it has is downloaded.
_WEIGHTS = (["model*.safetensors"], ["pytorch_model*.bin"], ["consolidated*"])


def model_folder(name: NameOrPath, *, weights: bool = True) -> Path:
    """Return the local folder that holds a model, downloading it first if necessary.

    Args:
        name: A folder, a Hugging Face Hub id (`owner/name`), or `tiny` for the course's model.
        weights: Whether a download includes the weights, or only the configs and the tokenizer.

    Returns:
        The folder. For a Hub id it lies in the Hub's cache, so do not write to it.
    """
    if name == "tiny":
        refuse_ambiguous("tiny")
        return _TINY
    path = Path(name).expanduser()
    if path.is_dir():
        return path
    if path.exists():
        raise VocabError(f"{name} is a file; give the folder that holds it.")
    if not could_be_hub_id(name):
        raise VocabError(f"{name}: no such folder. Give a folder, a Hub id (owner/name) or 'tiny'.")
    return _download(str(name), weights)


def hub_id(folder: Path) -> str | None:
    """The Hub id of a folder in the Hub's cache: `models--owner--name/snapshots/commit`."""
    snapshots = folder.absolute().parent
    kind, *name = snapshots.parent.name.split("--")
    return "/".join(name) if (snapshots.name, kind) == ("snapshots", "models") else None


def refuse_ambiguous(built_in_name: str) -> None:
    """Refuse a built-in name, such as `tiny` or `zh`, that is also a path in this folder."""
    if Path(built_in_name).exists():
        raise VocabError(
            f"'{built_in_name}' is both a built-in name and a path here. Write ./{built_in_name} "
            "for yours, or work in another folder to use the built-in one."
        )


def could_be_hub_id(name: NameOrPath) -> bool:
    """True for `owner/name`, unless `owner` is a folder here: then it is a mistyped path."""
    shaped = isinstance(name, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name)
    return bool(shaped) and not Path(name).parent.is_dir()


def _download(repo: str, weights: bool) -> Path:
    try:
        for patterns in _WEIGHTS if weights else ([],):
            wanted = _SMALL_FILES + patterns
            folder = Path(snapshot_download(repo, allow_patterns=wanted, ignore_patterns="onnx/*"))
            if any(any(folder.glob(pattern)) for pattern in patterns):
                break
    except Exception as error:  # the client's errors share no base class
        # Offline, it refuses a snapshot that lacks any wanted file, and `from_pretrained` leaves
        # out the README. But a download that broke off before the main files must give its cause.
        cached = try_to_load_from_cache(repo, "config.json")
        main_files = [each for (each,) in _WEIGHTS] if weights else ["tokenizer*"]
        if isinstance(cached, str) and any(any(Path(cached).parent.glob(p)) for p in main_files):
            return Path(cached).parent
        cause = first_line(error)
        raise VocabError(
            f"{repo} is not a folder here and could not be fetched from the Hugging Face Hub "
            f"({cause}). Check the name, your connection and, for a gated model, your login."
        ) from error
    return folder

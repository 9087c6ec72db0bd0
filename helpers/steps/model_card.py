"""Write a folder's `README.md`. The base's card would claim its name, languages and scores."""

import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
lazy from huggingface_hub import ModelCard, ModelCardData

from helpers.checkpoint.record import Expansion
from helpers.evaluation.results import Report
from helpers.evaluation.table import control_rows, table_rows
from helpers.files.hub import hub_id
from helpers.files.json_io import read_json
lazy from helpers.model.loading import auto_class_name

_CARD, _TAG = "README.md", "vocab-expansion"
_LICENCE_KEYS = ("license", "license_name", "license_link")
_STAGES = {
    "new_rows": "embedding warm-up",
    "embeddings": "training of the embedding matrix and the LM head",
    "lora": "LoRA, merged into the weights",
    "everything": "full fine-tuning",
}
_RESULTS = re.compile(r"^## Results\n\n(.*?)\n+(?=^## )", re.DOTALL | re.MULTILINE)


def write_card(
    folder: Path,
    source: Path,
    *,
    report: Report | None = None,
    gguf_file: str | None = None,
    limits: Sequence[str] = (),
) -> None:
    """Describe the model in `folder`, which was made from the one in `source`.

    Args:
        folder: The model's folder, which already holds its records unless it is an export.
        source: The folder whose card gives the base model and the licence.
        report: What `run` measured.
        gguf_file: The name of the file that `source` was exported to.
        limits: Sentences to add about using it.
    """
    records, theirs = source if gguf_file else folder, _metadata(source)
    auto_class = auto_class_name(folder) if (folder / "config.json").exists() else None
    ours = isinstance(tags := theirs.get("tags"), list) and _TAG in tags
    base = hub_id(source) or (theirs.get("base_model") if ours else None)
    data = ModelCardData(
        base_model=base,
        library_name="gguf" if gguf_file else auto_class and "transformers",
        pipeline_tag="text-generation",
        tags=[_TAG],
        **{key: theirs[key] for key in _LICENCE_KEYS if key in theirs},
    )
    expansion, training = Expansion.read(records), records / "training.json"
    results = _describe_results(report) if report else None
    if gguf_file and ours and (found := _RESULTS.search(_read_card(source))):
        results = found[1]
    card = ModelCard.from_template(
        data,
        template_str=files(__package__).joinpath("model_card.jinja").read_text(encoding="utf-8"),
        base=base and _as_text(str(base)),
        expansion=expansion,
        initializer=expansion and _as_text(expansion.initializer),
        training=read_json(training) if training.exists() else None,
        stage_names=_STAGES,
        results=results,
        auto_class=auto_class,
        gguf_file=gguf_file,
        limits=limits,
    )
    (folder / _CARD).write_bytes((re.sub(r"\n{3,}", "\n\n", str(card)).strip() + "\n").encode())


def _read_card(folder: Path) -> str:
    file = folder / _CARD
    return file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""


def _metadata(folder: Path) -> dict[str, Any]:
    """A card is optional, and so is its header. A damaged one must not stop an expansion."""
    header = re.match(r"\s*---\s*\n(.*?)\n---", _read_card(folder), re.DOTALL)
    try:
        found = yaml.safe_load(header[1]) if header else None
    except yaml.YAMLError:
        return {}
    return found if isinstance(found, dict) else {}


def _describe_results(report: Report) -> str:
    models = {"base": report["base"], "expanded": report["expanded"]}
    languages = [f"{role} is {each['language']}" for role, each in report["expanded"].items()]
    parts = [
        f"These were measured on held-out text, where {_as_text(', '.join(languages))}. Brackets "
        "hold 95% intervals. Lower bits per byte is better.",
        _table(table_rows(models, report["change"])),
    ]
    if control := report.get("control"):
        parts.append("The control is the base model, trained for as long with no new tokens.")
        parts.append(_table(control_rows(control, report["expanded"])))
    return "\n\n".join(parts)


def _table(rows: list[list[str]]) -> str:
    header, *body = rows
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))


def _as_text(text: str) -> str:
    """One line, in which Markdown and HTML find no syntax."""
    return re.sub(r"[\\`*_\[\]<>&|~$#!:@]", r"\\\g<0>", " ".join(text.split()))

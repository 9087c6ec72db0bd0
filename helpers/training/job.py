"""Train a checkpoint on disk into a new one, resuming if an earlier attempt was cut short."""

import hashlib
import shutil
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from transformers import GenerationConfig

from helpers.checkpoint.folder import Checkpoint, companions
from helpers.checkpoint.record import Expansion
from helpers.checkpoint.tensors import FLOATS, raw_bytes
from helpers.corpus import Corpus, Text, as_corpus
from helpers.errors import VocabError
from helpers.folders import check_target, saved_work, write_json
from helpers.models import Model, best_device, load_model
from helpers.names import Name
from helpers.sampling import MAX_BYTES, thinned
from helpers.tokens.encoding import chat_opening
from helpers.tokens.vocabulary import Vocabulary, load_tokenizer
from helpers.training import processes
from helpers.training.batches import pack
from helpers.training.plan import Plan
from helpers.training.replay import sampled_replay
from helpers.training.trainer import train_stages

Say = Callable[[str], None]
# Only as much of a corpus is tokenised as the plan could read, with a wide margin.
_BYTES_A_TOKEN = 32


def train_checkpoint(
    model: Name,
    corpus: Text,
    out: Name,
    *,
    replay: Text | None = None,
    plan: Plan | None = None,
    seed: int = 0,
    say: Say | None = None,
) -> dict[str, Any]:
    """Continue pretraining `model` on the training part of `corpus`; return `training.json`.

    With no `replay` text, the model's own samples are replayed. `say` receives progress lines.
    """
    check_target(out)
    source = Checkpoint.open(model)
    with processes.staged_together(out, [source.folder]) as folder:
        texts = as_corpus(corpus), None if replay is None else as_corpus(replay)
        return train_into(folder, saved_work(out), source, *texts, plan or Plan(), seed, say)


def train_into(
    folder: Path,
    saved: Path,
    source: Checkpoint,
    corpus: Corpus,
    replay: Corpus | None,
    plan: Plan,
    seed: int,
    say: Say | None,
) -> dict[str, Any]:
    progress = say is not None and processes.is_main()
    tell = say if say and progress else lambda line: None
    tokenizer, expansion = load_tokenizer(source.folder), Expansion.read(source.folder)
    sizes = [sum(len(d.encode()) for d in text.documents()) for text in (corpus, replay) if text]
    model = load_model(source.folder, device=best_device())
    new_ids = expansion.layout.new_ids if expansion else ()
    stages, batches = plan.resolve(model, bool(new_ids))
    batches.split(processes.count())
    per_step = batches.size * batches.length
    steps = sum(stage.steps for stage in stages)
    enough = max(MAX_BYTES, _BYTES_A_TOKEN * steps * per_step)
    target = pack(tokenizer, thinned(corpus.train(), enough / sizes[0]))
    original = pack(tokenizer, thinned(replay.train(), enough / sizes[1])) if replay else None
    settings = {"stages": list(map(asdict, stages)), "batches": asdict(batches), "seed": seed}
    if _claim(saved, _fingerprint(model, settings, target, original)):
        tell(f"Resuming from the checkpoints in {saved}.")
    tell(f"Training for {steps:,} steps of {per_step:,} tokens on the {model.device.type}.")
    replayed = round(sum(stage.steps * stage.replay for stage in stages) * per_step)
    if original is None and replayed:
        tell("No replay text was given, so text sampled from the base model is replayed.")
        original = sampled_replay(
            model, tokenizer, new_ids, replayed, batches.length, seed=seed, progress=progress
        )
    logs = train_stages(
        model,
        stages,
        target,
        original,
        new_ids=new_ids,
        boilerplate=chat_opening(tokenizer),
        batches=batches,
        seed=seed,
        checkpoints=saved,
        progress=progress,
    )
    record = {
        "format": 1,
        "replay": "none" if not replayed else "text" if replay else "sampled from the base model",
        "corpus_tokens": len(target),
        "trained_tokens": steps * per_step,
        **settings,
        "stages": [
            asdict(log.stage) | {"trainable": log.trainable, "loss": log.loss} for log in logs
        ],
    }
    if processes.is_main():
        _save(model, source, folder)
        write_json(folder / "training.json", record, None)
        if expansion:
            expansion.write(folder)
    return record


def _fingerprint(model: Model, settings: dict[str, Any], *texts: np.ndarray | None) -> str:
    """Changes with the tokens, the plan, and (by a sample of each tensor) the starting weights."""
    digest = hashlib.sha256(repr((settings["stages"], settings["seed"])).encode())
    digest.update(repr([settings["batches"][key] for key in ("size", "length")]).encode())
    digest.update(f"{processes.count()} processes".encode())
    for text in texts:
        digest.update(b"none" if text is None else text.data)
    for parameter in model.parameters():
        digest.update(raw_bytes(parameter.detach().flatten()[::101].cpu()))
    return digest.hexdigest()


def _claim(saved: Path, fingerprint: str) -> bool:
    """Whether there are checkpoints to resume from. Those of a different run are not touched."""
    mark, resuming = saved / "fingerprint", any(saved.rglob("*.safetensors"))
    if resuming and mark.read_text() != fingerprint:
        raise VocabError(
            f"{saved} holds checkpoints of a run with another model, text or settings. Repeat "
            "that command to resume it, write elsewhere, or delete the folder to start afresh."
        )
    processes.wait_for_all()
    if processes.is_main() and not resuming:
        saved.mkdir(parents=True, exist_ok=True)
        mark.write_text(fingerprint)
    return resuming


def _save(model: Model, source: Checkpoint, folder: Path) -> None:
    """In the source's dtypes, so that what did not train keeps its bits."""
    dtypes = {n: t.torch_dtype for n, t in source.tensors.items() if t.dtype in FLOATS}
    usual = Counter(dtypes.values()).most_common(1)[0][0]
    for name, parameter in model.named_parameters():
        parameter.data = parameter.data.to(dtypes.get(name, usual))
    # Saving rejects many published generation configs; the source's file is copied instead.
    model.generation_config = GenerationConfig.from_model_config(model.config)
    model.save_pretrained(folder, max_shard_size="5GB")
    for file in folder.glob("*.safetensors"):  # safetensors makes them private to their owner
        shutil.copymode(folder / "config.json", file)
    Vocabulary.of(source.folder).write(folder)
    for file in companions(source.folder):
        shutil.copyfile(file, folder / file.name)

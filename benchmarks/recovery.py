"""How long an expanded model takes to get back to its base's bits per byte.

python benchmarks/recovery.py MODEL CORPUS LEARNING_RATE [LEARNING_RATE...]

Calibration is tried with ever more steps until it is as good as the base. The usual recipe,
`resize_token_embeddings` and then full fine-tuning with the Trainer, gets the same tokenizer and
five times as long, at each learning rate. Neither is charged for loading or for being scored.
"""

import copy
import sys
import tempfile
from time import perf_counter
from typing import Any

import torch
from transformers import PreTrainedModel, PrinterCallback, Trainer, TrainingArguments

import helpers
from helpers.training.batches import Mixture

BATCH, LENGTH, FACTOR = 4, 128, 5


def usual_recipe(model: PreTrainedModel, size: int, ids: Any, rate: float, seconds: float) -> int:
    """Train `model` for `seconds`, with a warm-up and a linear decay by the clock; count steps."""
    began = perf_counter()
    model.resize_token_embeddings(size)
    optimizer = torch.optim.AdamW(model.parameters(), rate, weight_decay=0, fused=True)

    def factor(_: int) -> float:
        done = (perf_counter() - began) / seconds
        if done >= 1:
            trainer.control.should_training_stop = True
        return min(10 * done, (1 - done) / 0.9)

    with tempfile.TemporaryDirectory() as folder:
        trainer = Trainer(
            model,
            TrainingArguments(
                folder,
                per_device_train_batch_size=BATCH,
                save_strategy="no",
                disable_tqdm=True,
                dataloader_pin_memory=False,
            ),
            train_dataset=Mixture(ids, None, 0, len(ids) // LENGTH, LENGTH),
            optimizers=(optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, factor)),
        )
        trainer.remove_callback(PrinterCallback)
        return trainer.train().global_step


def main(name: str, source: str, *rates: str) -> None:
    corpus, base = helpers.Corpus(source), helpers.load_model(name)
    texts, documents = helpers.sample(corpus.held_out(), 100_000), list(corpus.train())
    goal = helpers.bits_per_byte(base, helpers.load_tokenizer(name), texts)
    print(f"base: {goal:.3f} bits per byte", flush=True)
    with tempfile.TemporaryDirectory() as grown:
        helpers.write_tokenizer(name, source, grown)
        tokenizer, layout = helpers.load_tokenizer(grown), helpers.Layout.between(name, grown)
        for steps in (0, 5, 10, 20, 40, 80, 160, 320):
            began = perf_counter()
            calibrated = helpers.Calibrated(base, name, grown, documents, helpers.Budget(steps))
            model = helpers.expand_model(base, layout, calibrated)
            seconds = perf_counter() - began
            score = helpers.bits_per_byte(model, tokenizer, texts)
            print(f"calibrated, {steps} steps: {seconds:.0f} s, {score:.3f}", flush=True)
            if score <= goal:
                break
    ids = helpers.pack(tokenizer, documents)
    for rate in rates:
        model = copy.deepcopy(base)
        steps = usual_recipe(model, len(tokenizer), ids, float(rate), FACTOR * seconds)
        score = helpers.bits_per_byte(model.eval(), tokenizer, texts)
        print(f"usual, at {rate}, {steps} steps: {FACTOR * seconds:.0f} s, {score:.3f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

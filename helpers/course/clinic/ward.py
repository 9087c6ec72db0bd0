"""What the clinic's cases are made from, and the examinations that show their symptoms."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from helpers.checkpoint.memory import expand_model
from helpers.corpus import Corpus
from helpers.evaluation.efficiency import count_tokens
from helpers.evaluation.generation import generate
from helpers.evaluation.likelihood import bits_per_byte
from helpers.folders import read_json, write_json
from helpers.models import Model, load_model
from helpers.sampling import sample
from helpers.tokens.grow import grow_tokenizer
from helpers.tokens.layout import Layout
from helpers.tokens.vocabulary import Vocabulary, load_tokenizer
from helpers.training.batches import pack

Symptom = tuple[str, bool]  # what is seen, and whether it is wrong
_LOG = "losses.json"


class Ward:
    """The tiny model, a sound grown tokenizer, and text."""

    def __init__(self, new_tokens: int, steps: int, seed: int) -> None:
        self.steps, self.seed = steps, seed
        self.base, self.old = load_model("tiny").requires_grad_(False), load_tokenizer("tiny")
        self.train = sample(Corpus("zh").train(), 200_000, seed=seed)
        self.chinese, self.english = (
            sample(Corpus(name).held_out(), 3000, max_chars=200, seed=seed) for name in ("zh", "en")
        )
        self.new = grow_tokenizer(self.old, self.train, new_tokens).tokenizer
        self.layout = Layout.between(self.old, self.new)

    def sound(self) -> Model:
        """With its new rows rounded to bf16, as they would be on disk."""
        model = expand_model(self.base, self.layout)
        for weight in model.parameters():
            weight.copy_(weight.bfloat16())
        return model

    def save(self, folder: Path, model: Model, tokenizer: Any = None) -> None:
        model.save_pretrained(folder)
        Vocabulary.of(self.new if tokenizer is None else tokenizer).write(folder)

    def train_rows(
        self,
        folder: Path,
        rate: float = 3e-3,
        decay: float = 0.0,
        dtype: torch.dtype = torch.float32,
        tokenizer: Any = None,
    ) -> None:
        """Train both matrices, held in `dtype`, with the old rows' gradients set to zero."""
        model, rng = self.sound(), np.random.default_rng(self.seed)
        ids = pack(self.new if tokenizer is None else tokenizer, self.train)
        names = ("model.embed_tokens.weight", "lm_head.weight")
        held = {name: model.get_parameter(name).to(dtype, copy=True) for name in names}
        optimizer = torch.optim.AdamW(
            [each.requires_grad_() for each in held.values()], rate, weight_decay=decay
        )
        losses = []
        for starts in rng.integers(len(ids) - 64, size=(self.steps, 8, 1)):
            batch = torch.tensor(ids[starts + np.arange(64)]).long()
            wide = {name: each.float() for name, each in held.items()}
            loss = torch.func.functional_call(model, wide, batch, {"labels": batch}).loss
            for each, gradient in zip(
                held.values(), torch.autograd.grad(loss, list(held.values())), strict=True
            ):
                gradient[: len(self.old)] = 0
                each.grad = gradient
            optimizer.step()
            losses.append(loss.item())
        model.load_state_dict(held, strict=False)
        self.save(folder, model)
        write_json(folder / _LOG, {"rate": rate, "losses": losses})

    def reads(self, folder: Path) -> Symptom:
        model, tokenizer, lines = load_model(folder), load_tokenizer(folder), []
        for name, texts in (("English", self.english), ("Chinese", self.chinese)):
            try:
                model(**tokenizer(texts[0], return_tensors="pt"))
                lines.append(f"{name} runs.")
            except IndexError as error:
                return "\n".join([*lines, f"{name} raises IndexError: {error}"]), True
        return "\n".join(lines), False

    def round_trip(self, folder: Path) -> Symptom:
        tokenizer, text = load_tokenizer(folder), "Bác sĩ"
        back = tokenizer.decode(tokenizer.encode(text), skip_special_tokens=True)
        return f"{text!r} comes back from the tokenizer as {back!r}.", back != text

    def length(self, folder: Path) -> Symptom:
        tokenizer = load_tokenizer(folder)
        before, after = (count_tokens(each, self.chinese).tokens for each in (self.old, tokenizer))
        added = len(tokenizer) - len(self.old)
        text = f"With {added} more tokens, Chinese went from {before:,} tokens to {after:,}."
        return text, after > 0.9 * before

    def writes(self, folder: Path) -> Symptom:
        model, tokenizer = load_model(folder), load_tokenizer(folder)
        before = bits_per_byte(self.base, self.old, self.english)
        after = bits_per_byte(model, tokenizer, self.english)
        prompt = "The people of the"
        written = prompt + generate(model, tokenizer, prompt, 10, seed=self.seed)
        text = f"English went from {before:.2f} to {after:.2f} bits per byte. It writes {written!r}"
        return text, after > 1.05 * before

    def stops(self, folder: Path) -> Symptom:
        model, tokenizer = load_model(folder), load_tokenizer(folder)
        prompt = tokenizer("Thank you.", return_tensors="pt")
        eager = [[[tokenizer.eos_token_id], 100.0]]
        (ids,) = model.generate(**prompt, max_new_tokens=4, do_sample=False, sequence_bias=eager)
        written = ids[prompt.input_ids.shape[1] :]
        text = f"Pushed to end its text at once, it writes {tokenizer.decode(written)!r}."
        return text, len(written) > 1

    def learned(self, folder: Path) -> Symptom:
        log, model = read_json(folder / _LOG), load_model(folder)
        before, after = (bits_per_byte(m, self.new, self.chinese) for m in (self.sound(), model))
        return (
            f"The training loss was about {np.mean(log['losses']):.1f}. Held-out Chinese went from "
            f"{before:.2f} to {after:.2f} bits per byte."
        ), after > before

    def moved(self, folder: Path) -> Symptom:
        before, after = (
            m.lm_head.weight[len(self.old) :] for m in (self.sound(), load_model(folder))
        )
        still = float((before == after).float().mean())
        rate = read_json(folder / _LOG)["rate"]
        return (
            f"After {self.steps} steps at a rate of {rate:g}, {still:.0%} of the numbers in the "
            "new head rows are exactly as they began."
        ), still > 0.5


@contextmanager
def edited(path: Path) -> Iterator[dict[str, Any]]:
    value = read_json(path)
    yield value
    write_json(path, value, None)

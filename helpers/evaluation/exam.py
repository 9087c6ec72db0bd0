"""One fixed exam for each language, which every model sits on identical text."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from helpers.errors import VocabError
from helpers.evaluation.efficiency import count_tokens
from helpers.evaluation.generation import writing_speed
from helpers.evaluation.likelihood import interval, text_bits
from helpers.evaluation.tasks import Item, answers, continuation_task
from helpers.models import Model
from helpers.sampling import sample


@dataclass(frozen=True)
class Exam:
    texts: list[str]
    items: list[Item]
    task: str
    sampled: bool

    @classmethod
    def of(
        cls, documents: Iterable[str], max_bytes: int, items: list[Item] | None = None
    ) -> "Exam":
        """Whole documents if they fit in `max_bytes`; else an even sample of passages."""
        if max_bytes < 100:
            raise VocabError(f"{max_bytes} bytes is too little text to score; give 100 or more.")
        stream, texts, size = iter(documents), [], 0
        for document in stream:
            texts.append(document)
            size += len(document.encode())
            if size > max_bytes:
                chars = max(min(200, max_bytes // 4), max_bytes // 100)
                texts = sample(chain(texts, stream), max_bytes, max_chars=chars)
                break
        task = "given" if items else "true continuation"
        items = items or continuation_task(texts, limit=max(2, max_bytes // 200))
        return cls(texts, items, task, size > max_bytes)

    def sit(self, model: Model, tokenizer: Any, *, progress: bool = False) -> dict[str, Any]:
        """The three measures. `bits` has each text's cost, for paired comparisons."""
        count = count_tokens(tokenizer, self.texts)
        bits = text_bits(model, tokenizer, self.texts, progress=progress)
        if not np.isfinite(bits).all():
            raise VocabError("The model's loss is not finite; `vocabx audit` may find the cause.")
        sizes = np.array([len(text.encode()) for text in self.texts])
        task = None
        if self.items:
            right = answers(model, tokenizer, self.items, progress=progress)
            task = {
                "name": self.task,
                "items": len(right),
                "accuracy": float(right.mean()),
                "interval": interval(right, np.ones_like(right)),
                "chance": float(np.mean([1 / len(item.texts) for item in self.items])),
            }
        prompts = [text[: max(8, 40 * len(text) // len(text.encode()))] for text in self.texts]
        return {
            "texts": len(self.texts),
            "sampled": self.sampled,
            "tokens": count.tokens,
            "bytes": count.bytes,
            "bytes_per_token": count.bytes_per_token,
            "bits_per_byte": float(bits.sum() / sizes.sum()),
            "bits_per_byte_interval": interval(bits, sizes),
            "task": task,
            **writing_speed(model, tokenizer, prompts[:: max(1, len(prompts) // 3)][:3]),
            "bits": bits.round(3).tolist(),
        }


def change(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """How two sittings of one exam differ. Pairing the texts makes the interval tight."""
    old, new = np.array(before["bits"]), np.array(after["bits"])
    return {
        "times_fewer_tokens": before["tokens"] / after["tokens"],
        "bits_per_byte": after["bits_per_byte"] / before["bits_per_byte"] - 1,
        "bits_per_byte_interval": interval(new - old, old),
    }

"""A fixed evaluation set, so that every model is scored on identical text."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from helpers.data.subsets import sample
from helpers.errors import VocabError
from helpers.evaluation.bits_per_byte import text_bits
from helpers.evaluation.fertility import count_tokens
from helpers.evaluation.intervals import interval, share_change_interval, share_interval
from helpers.evaluation.languages import language_name
from helpers.evaluation.replies import replies
from helpers.evaluation.results import Change, Results, Scores, TaskScore
from helpers.evaluation.speed import Speed
from helpers.evaluation.tasks import Item, continuation_task, score_items


@dataclass(frozen=True)
class EvalSet:
    """Texts and multiple-choice questions in one language. Create one with `EvalSet.of`.

    Args:
        texts: The texts to score.
        items: The multiple-choice questions.
        task: The name of the task that they make up.
        sampled: Whether `texts` is a sample of a larger corpus.
        generates: Whether `evaluate` also generates replies.
    """

    texts: list[str]
    items: list[Item]
    task: str
    sampled: bool
    generates: bool = True

    @classmethod
    def of(
        cls, documents: Iterable[str], max_bytes: int, items: list[Item] | None = None
    ) -> EvalSet:
        """Choose the text to evaluate on.

        Args:
            documents: Text that no model under test was trained on, such as `corpus.held_out()`.
            max_bytes: Documents stay whole if they fit in this many bytes, which must be 100 or
                more. Otherwise passages are sampled from them.
            items: Multiple-choice questions. By default the task is to pick the true continuation
                of a passage out of two.

        Returns:
            The evaluation set.
        """
        if max_bytes < 100:
            raise VocabError(f"{max_bytes} bytes is too little text to score; give 100 or more.")
        stream, texts, size = iter(documents), [], 0
        for document in stream:
            texts.append(document)
            size += len(document.encode())
            if size > max_bytes:
                texts = sample(chain(texts, stream), max_bytes, max_chars=_passage_chars(max_bytes))
                break
        task = "given" if items else "true continuation"
        items = items or continuation_task(texts, limit=max(2, max_bytes // 200))
        return cls(texts, items, task, size > max_bytes)

    def evaluate(
        self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, *, progress: bool = False
    ) -> Scores:
        """Measure token efficiency, bits per byte, task accuracy and replies.

        Args:
            model: A causal language model.
            tokenizer: That model's tokenizer.
            progress: Whether to show progress bars.

        Returns:
            The metrics.
        """
        count = count_tokens(tokenizer, self.texts)
        bits = text_bits(model, tokenizer, self.texts, progress=progress)
        if not np.isfinite(bits).all():
            raise VocabError("The model's loss is not finite; `vocabx audit` may find the cause.")
        sizes = np.array([len(text.encode()) for text in self.texts])
        task = None
        if self.items:
            right = score_items(model, tokenizer, self.items, progress=progress)
            task = TaskScore(
                name=self.task,
                items=len(right),
                accuracy=float(right.mean()),
                interval=share_interval(right),
                chance=float(np.mean([1 / len(item.texts) for item in self.items])),
                right=right.astype(int).tolist(),
            )
        samples, speed = replies(model, tokenizer, self.texts) if self.generates else ([], 0.0)
        return Scores(
            language=language_name(" ".join(self.texts)),
            texts=len(self.texts),
            sampled=self.sampled,
            tokens=count.tokens,
            bytes=count.bytes,
            bytes_per_token=count.bytes_per_token,
            bits_per_byte=float(bits.sum() / sizes.sum()),
            bits_per_byte_interval=interval(bits, sizes),
            task=task,
            characters_per_second=speed,
            samples=samples,
            bits=bits.round(3).tolist(),
        )


def _passage_chars(max_bytes: int) -> int:
    """1,000 characters, or more in a large sample. Shorter passages flatter an expanded model.

    A sample under 20 KB gets shorter ones all the same, since an interval needs several passages.
    """
    return max(min(200, max_bytes // 4), min(1000, max_bytes // 20), max_bytes // 100)


def compare(before: Results, after: Results, token_rate: Speed | None = None) -> dict[str, Change]:
    """How two models differ in each language. Pairing the texts makes the intervals tight.

    `token_rate` is from `relative_token_rate`. Times the compression ratio, it gives the speed.
    """
    changes = {}
    for role, old in before.items():
        new, old_bits = after[role], np.array(old["bits"])
        ratio = old["tokens"] / new["tokens"]
        changes[role] = change = Change(
            times_fewer_tokens=ratio,
            bits_per_byte=new["bits_per_byte"] / old["bits_per_byte"] - 1,
            bits_per_byte_interval=interval(np.array(new["bits"]) - old_bits, old_bits),
            accuracy=None,
            accuracy_interval=None,
            speed=None,
            speed_interval=None,
        )
        if old["task"] and new["task"]:
            first, second = np.array(old["task"]["right"]), np.array(new["task"]["right"])
            change["accuracy"] = float(second.mean() - first.mean())
            change["accuracy_interval"] = share_change_interval(first, second)
        if token_rate:
            rate, (low, high) = token_rate
            change["speed"], change["speed_interval"] = ratio * rate, (ratio * low, ratio * high)
    return changes

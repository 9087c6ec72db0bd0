"""Multiple-choice tasks, answered by which choice makes the likeliest text."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import regex

from helpers.corpus import read_lines
from helpers.errors import VocabError
from helpers.evaluation.likelihood import ending_bits
from helpers.models import Model
from helpers.names import Name
from helpers.tokens.encoding import encode, start_id
from helpers.tokens.words import UNSPACED

_CONTEXT_BYTES, _CHOICE_BYTES = 72, 24


@dataclass(frozen=True)
class Item:
    """Whole texts, context included, so that no score depends on where a token ends."""

    texts: tuple[str, ...]
    answer: int


def answers(
    model: Model, tokenizer: Any, items: Sequence[Item], *, progress: bool = False
) -> np.ndarray:
    """1 for each item that the model gets right, else 0. A tie is wrong."""
    start, endings = start_id(tokenizer), []
    for item in items:
        choices = [[start, *ids] for ids in encode(tokenizer, item.texts)]
        # Tokens that all choices begin with cost each the same, so they need no score.
        shared = len(list(takewhile(lambda ids: len(set(ids)) == 1, zip(*choices, strict=False))))
        endings += [(ids, shared) for ids in choices]
    bits = iter(ending_bits(model, endings, progress))
    scored = [([next(bits) for _ in item.texts], item.answer) for item in items]
    return np.array([sum(b <= each[answer] for b in each) == 1 for each, answer in scored], float)


def read_task(path: Name, encoding: str = "utf-8") -> list[Item]:
    """JSONL of `context`, `choices` and `answer` (from 0); COPA's and BLiMP's fields work too."""
    items = []
    for number, line in read_lines(Path(path).expanduser(), encoding):
        try:
            items.append(_item(json.loads(line)))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise VocabError(
                f'{path}, line {number} is not an item ({cause}); write {{"context": "...", '
                '"choices": ["...", "..."], "answer": 0}, with the answer counted from 0.'
            ) from error
    if not items:
        raise VocabError(f"{path} holds no items; give one JSON record a line.")
    return items


def _item(record: dict[str, Any]) -> Item:
    if not isinstance(record, dict):
        raise TypeError("it is not one record")
    record = {key.lower(): value for key, value in record.items()}
    if "premise" in record:
        question = record.get("question", "effect").strip().lower()
        if question not in ("cause", "effect"):
            raise ValueError("its question is neither 'cause' nor 'effect'")
        texts = [(record["premise"], record[key]) for key in ("choice1", "choice2")]
        pairs = [pair[::-1] if question == "cause" else pair for pair in texts]
        answer = record["label"]
    elif not record.keys() & {"good", "sentence_good"}:
        if not isinstance(record["choices"], list):
            raise TypeError("its choices are not a list")
        pairs = [(record.get("context", ""), choice) for choice in record["choices"]]
        answer = record["answer"]
    else:
        prefix = "sentence_" * ("good" not in record)
        pairs, answer = [("", record[prefix + key]) for key in ("good", "bad")], 0
    if len(pairs) < 2 or not all(isinstance(a, str) and isinstance(b, str) and b for a, b in pairs):
        raise ValueError("it needs two or more choices, and they and the context must be text")
    if isinstance(answer, bool) or answer not in range(len(pairs)):
        raise ValueError(f"its answer is {answer!r}, not a number from 0 to {len(pairs) - 1}")
    return Item(tuple(_join(*pair) for pair in pairs), int(answer))


def _join(context: str, choice: str) -> str:
    tight = not context or context[-1].isspace() or UNSPACED.match(choice)
    return context + choice if tight else f"{context} {choice}"


def continuation_task(texts: Sequence[str], limit: int = 200) -> list[Item]:
    """Pick the true continuation of held-out text from two; chance is one half.

    Each continuation is once true and once false, so preferring common words gains nothing.
    """
    cuts: list[list[tuple[str, str]]] = [_cuts(text) for text in texts]
    # One item from every text before a second from any, so that rivals come from other texts.
    pairs = [each[n] for n in range(max(map(len, cuts))) for each in cuts if n < len(each)][:limit]
    rivals = pairs[len(pairs) // 2 :] + pairs[: len(pairs) // 2]
    return [
        Item((context + true, context + false), 0)
        for (context, true), (_, false) in zip(pairs, rivals, strict=True)
        if true != false
    ]


def _cuts(text: str) -> list[tuple[str, str]]:
    """Successive (context, continuation) pairs, cut before a word where there are spaces."""
    density = len(text) / max(1, len(text.encode()))
    context, choice = round(_CONTEXT_BYTES * density), round(_CHOICE_BYTES * density)
    spaced = text.count(" ") > len(text) / 12
    gap = r"\S*(?= )" if spaced else ""
    return regex.findall(rf"(?s)(.{{{context}}}{gap})(.{{{choice}}})", text[:20_000])

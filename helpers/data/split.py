"""Decide which text is held out. That depends on a file's content, never on the other files."""

import unicodedata
from collections.abc import Callable, Container, Iterable, Iterator

from helpers.data.conversations import Conversation
from helpers.data.subsets import passages, stable_hash

HELD_OUT_SHARE = 0.05
_FEWEST_PARTS = 5  # so that no file gives up much more than a fifth of its text
_SHORTEST_PASSAGE = 200


def rank(text: str) -> float:
    """A number in [0, 1) that spacing, letter case and accent encoding do not change."""
    joined = "".join(text.replace(" ", "").split())  # `split` alone would build every word
    return stable_hash(unicodedata.normalize("NFC", joined).lower()) / 2**48


def parts(document: str, max_chars: int) -> Iterable[str]:
    """A document's passages. A conversation always stays whole."""
    return [document] if isinstance(document, Conversation) else passages(document, max_chars)


def stand_in(documents: Callable[[], Iterable[str]]) -> tuple[int, float] | None:
    """Choose what to hold out of a file whose few `documents` would all fall on one side.

    Returns the size of the passages to split it into, and the rank of the one to hold out. Returns
    `None` for any other file, and for one that is too short to spare a passage.
    """
    sides, size = set(), 0
    for document in documents():
        sides.add(rank(document) <= HELD_OUT_SHARE)
        if len(sides) == 2:
            return None
        size += len(document)
    max_chars = max(_SHORTEST_PASSAGE, int(size * HELD_OUT_SHARE))
    ranks = {rank(part) for document in documents() for part in parts(document, max_chars)}
    return (max_chars, min(ranks)) if len(ranks) >= _FEWEST_PARTS else None


def carve(document: str, max_chars: int, chosen: Container[float]) -> Iterator[tuple[str, bool]]:
    """Yield a document's passages whose rank is `chosen` with `True`, and the rest with `False`."""
    pending: list[str] = []
    for part in parts(document, max_chars):
        if rank(part) in chosen:
            yield from _joined(pending)
            yield part, True
            pending = []
        else:
            pending.append(part)
    yield from _joined(pending)


def _joined(pending: list[str]) -> Iterator[tuple[str, bool]]:
    text = pending[0] if len(pending) == 1 else "".join(pending)
    if text.strip():
        yield text, False

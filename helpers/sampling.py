"""Take a part of a stream of documents, in one pass."""

import hashlib
import heapq
from collections.abc import Iterable, Iterator

MAX_BYTES = 20_000_000  # a corpus up to this size is used whole


def passages(document: str, max_chars: int) -> Iterator[str]:
    """Cut a document into parts that join back to it, at the best break in reach."""
    start = 0
    while len(document) - start > max_chars:
        end = start + max_chars
        for mark, keep in (("\n", 1), ("。", 1), (". ", 1), (" ", 0)):
            if (found := document.rfind(mark, start + max_chars // 4 + 1, end)) >= 0:
                end = found + keep
                break
        yield document[start:end]
        start = end
    yield document[start:]


def sample(
    documents: Iterable[str], max_bytes: int, *, max_chars: int = 1000, seed: int = 0
) -> list[str]:
    """Passages drawn evenly from all `documents`, up to `max_bytes` of UTF-8, in their order.

    One pass, holding no more than the sample. At least one passage is returned.
    """
    kept: list[tuple[int, int, str]] = []  # a heap, with the next passage to go on top
    total, bar = 0, -1
    parts = (part for document in documents for part in passages(document, max_chars))
    for position, part in enumerate(parts):
        lot = stable_hash(f"{seed} {position}")
        if lot < bar:
            continue
        heapq.heappush(kept, (lot, position, part))
        total += len(part.encode())
        while total > max_bytes and len(kept) > 1:
            bar, _, dropped = heapq.heappop(kept)
            total -= len(dropped.encode())
    return [part for _, _, part in sorted(kept, key=lambda entry: entry[1])]


def thinned(documents: Iterable[str], share: float) -> Iterator[str]:
    """Whole documents at even intervals, which hold about `share` of the characters."""
    owed = 0.0
    for document in documents:
        owed += share * len(document)
        if owed > 0:
            owed -= len(document)
            yield document


def batched(documents: Iterable[str], max_chars: int = 500_000) -> Iterator[list[str]]:
    """Lists of about `max_chars`: a tokenizer needs a hundred times their size to encode them."""
    batch: list[str] = []
    size = 0
    for document in documents:
        batch.append(document)
        size += len(document)
        if size >= max_chars:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def stable_hash(text: str) -> int:
    return int.from_bytes(hashlib.sha1(text.encode(), usedforsecurity=False).digest()[:6])

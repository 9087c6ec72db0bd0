"""Which tokens may be added, so that chosen text is tokenised exactly as before.

New merges rank after all old ones, so a text changes only if one of them joins two tokens that
the old tokenizer leaves side by side in it. Forbidding those joins is therefore a guarantee.
"""

from collections.abc import Iterable
from itertools import pairwise

import regex

from helpers.sampling import batched
from helpers.tokens.vocabulary import Vocabulary


class Rules:
    def __init__(self, base: Vocabulary, keep: Iterable[str] = ()) -> None:
        self.base = base
        self.taken = set(base.spellings)
        self.kept: set[bytes] = set()
        pairs: set[tuple[int, int]] = set()
        for batch in batched(keep):
            pairs.update(pair for ids in base.encode(batch) for pair in pairwise(ids))
            if not base.byte_level:  # a new character would replace its fallback bytes
                self.kept.update(character.encode() for character in set("".join(batch)))
        self.kept.update(base.tokens[left].data + base.tokens[right].data for left, right in pairs)

    def allow(self, data: bytes) -> bool:
        return data not in self.kept and self.base.spell(data) not in self.taken


def is_mostly_latin(texts: Iterable[str]) -> bool:
    """Whether Latin letters outweigh all others, in bytes. Such text needs ASCII tokens."""
    latin = other = 0
    for text in texts:
        latin += len("".join(regex.findall(r"\p{Latin}+", text)).encode())
        other += len("".join(regex.findall(r"[^\P{L}\p{Latin}]+", text)).encode())
    return latin >= other

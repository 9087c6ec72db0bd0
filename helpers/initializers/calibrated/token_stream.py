"""What calibration draws from the corpus: sequences, their old tokenization, and soft targets."""

import numpy as np

from helpers.tokens.layout import Layout

# A context that is seen this often supplies half of its own soft targets. The rest come from the
# next shorter context, since a rare one's few followers would only be memorized.
_PAIR_TRUST, _TOKEN_TRUST = 100, 20


class TokenStream:
    """The corpus as a ring of *slots*: an old token's old id, or the old size + k for new token k.

    So `slot - old_size` is a row of the new matrices, and is negative for an old token.
    """

    def __init__(self, ids: np.ndarray, layout: Layout) -> None:
        self.old_size, self.size = layout.old_size, layout.old_size + len(layout.new_ids)
        slot_of = np.empty(layout.new_size, int)
        slot_of[list(layout.old_to_new)] = np.arange(self.old_size)
        slot_of[list(layout.new_ids)] = np.arange(self.old_size, self.size)
        self.slots = slot_of[ids]
        self.new_at = np.flatnonzero(self.slots >= self.old_size)
        self.counts = np.bincount(self.slots, minlength=self.size)[self.old_size :]
        self.subwords = [(id_,) for id_ in range(self.old_size)] + list(layout.pieces)
        self.lengths = np.array([len(each) for each in self.subwords])
        self.rng = np.random.default_rng(0)
        # Sorted by the last token and then the one before, equal contexts lie side by side.
        self._contexts = self.slots * self.size + np.roll(self.slots, 1)
        order = np.argsort(self._contexts, kind="stable")
        self._sorted, self._followers = self._contexts[order], np.roll(self.slots, -1)[order]

    def sequences(self, count: int, length: int, around_new: bool = False) -> np.ndarray:
        """Positions [count, length]; with `around_new`, each has a new token in its first half."""
        if around_new:
            starts = self.rng.choice(self.new_at, count) - self.rng.integers(0, length // 2, count)
        else:
            starts = self.rng.integers(0, len(self.slots), count)
        return (starts[:, None] + np.arange(length)) % len(self.slots)

    def in_old_tokens(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same sequences in old ids, and how many of those it takes to reach each token's end.

        All are truncated or padded to the median length, so an end may lie beyond its row.
        """
        ends = self.lengths[slots].cumsum(1)
        length = int(np.median(ends[:, -1]))
        rows = [[id_ for slot in row for id_ in self.subwords[slot]] for row in slots]
        return np.array([(row + [0] * length)[:length] for row in rows], int), ends

    def soft_targets(self, positions: np.ndarray, count: int) -> np.ndarray:
        """N-gram soft targets: `count` slots for each position, from a smoothed trigram model.

        They are drawn from anywhere in the corpus. Running the model is expensive and counting is
        not, so this lets a few thousand hidden states learn from all of the text.
        """
        pair = self._contexts[positions, None]
        last = pair - pair % self.size
        bounds = np.reshape([0, len(self.slots)], (2, 1, 1))
        for first, width, trust in ((last, self.size, _TOKEN_TRUST), (pair, 1, _PAIR_TRUST)):
            own = self._sorted.searchsorted([first, first + width])
            seen = own[1] - own[0]
            trusted = self.rng.random((len(positions), count)) < seen / (seen + trust)
            bounds = np.where(trusted, own, bounds)
        return self._followers[self.rng.integers(*bounds)]

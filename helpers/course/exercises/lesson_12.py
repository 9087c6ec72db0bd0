"""Reference solutions for lesson 12."""

from random import Random

import torch
from torch import Tensor

from helpers.course.exercises.reference import Arguments, exercise, random_tensor


@exercise(
    by_hand=[
        ((100, 10, 4, True, False), "Only the new rows train, and a tied model has one matrix."),
        ((100, 10, 4, False, False), "An untied model has new rows in two matrices."),
        ((100, 10, 4, True, True), "A whole matrix has the old rows and the new ones."),
    ],
    draw=lambda rng: (
        *(rng.randint(100, 9999), rng.randint(1, 99), rng.randint(2, 64)),
        *(rng.random() < 0.5, rng.random() < 0.5),
    ),
    hint="Multiply the rows that train by the hidden size and by the number of matrices.",
)
def trained_embeddings(old: int, added: int, hidden: int, tied: bool, whole: bool) -> int:
    return (old * whole + added) * hidden * (1 if tied else 2)


def _matrices(rng: Random) -> Arguments:
    before = random_tensor(rng, 6, 2)
    after = before + torch.tensor([[rng.random() < 0.3 for _ in range(2)] for _ in range(6)])
    return before, after, list(range(rng.randint(1, 4), 6))


@exercise(
    by_hand=[
        ((torch.zeros(3, 2), torch.zeros(3, 2), [2]), "Return ids, and only those of new tokens."),
        ((torch.zeros(2, 2), torch.eye(2), [1]), "A row has changed if any one entry has."),
    ],
    draw=_matrices,
    hint="Keep each new id whose two rows are equal in every entry.",
)
def untouched_ids(before: Tensor, after: Tensor, new_ids: list[int]) -> list[int]:
    return [id_ for id_ in new_ids if torch.equal(before[id_], after[id_])]

"""Reference solutions for lesson 14."""

import torch
from torch import Tensor

from helpers.course.exercises.reference import exercise, random_tensor


@exercise(
    by_hand=[
        (([], [7], 2), "The EOS needs a label too, or the model never learns to stop."),
        (([5, 6], [7], 2), "Each token of the prompt gets the label -100."),
    ],
    draw=lambda rng: (
        [rng.randint(0, 9) for _ in range(rng.randint(1, 5))],
        [rng.randint(3, 9) for _ in range(rng.randint(1, 5))],
        rng.randint(0, 2),
    ),
    hint="Return one label for each token of the prompt, of the reply, and for the EOS.",
)
def reply_labels(prompt: list[int], reply: list[int], eos: int) -> list[int]:
    return [-100] * len(prompt) + reply + [eos]


@exercise(
    by_hand=[
        (
            (torch.ones(1, 1), torch.full((1, 1), 3.0), torch.zeros(2, 1)),
            "Add chat - base to the old rows, and leave the new rows alone.",
        )
    ],
    draw=lambda rng: tuple(random_tensor(rng, rows, 2) for rows in (3, 3, rng.randint(4, 5))),
    hint="The result has the shape of `continued`, whose first rows are the old ones.",
)
def add_chat_vector(base: Tensor, chat: Tensor, continued: Tensor) -> Tensor:
    return torch.cat([continued[: len(base)] + chat - base, continued[len(base) :]])

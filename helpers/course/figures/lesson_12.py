"""Diagrams and charts for lesson 12."""

from collections.abc import Sequence

import numpy as np
import torch
from matplotlib import pyplot as plt
from torch import Tensor

from helpers.course.drawing import box, canvas
from helpers.plots import BLUE, GREY, ORANGE, RED


def plot_spread(old: Tensor, drawn: Tensor, averaged: Tensor) -> None:
    """Three sets of embeddings, along the first two principal components of the old ones."""
    sample, mean = old[:: max(1, len(old) // 3000)], old.mean(0)
    directions = torch.linalg.svd(sample - mean, full_matrices=False).Vh[:2].T
    _, axes = plt.subplots(figsize=(7, 3.8))
    for rows, label, colour, size in (
        (sample, "old tokens (a sample)", GREY, 4),
        (averaged, "new tokens, subword mean", ORANGE, 4),
        (drawn, f"all {len(drawn):,} new tokens, mean_resizing", RED, 50),
    ):
        x, y = ((rows - mean) @ directions).T
        axes.scatter(x, y, s=size, color=colour, label=label, lw=0)
    axes.set(
        title="mean_resizing puts every new token on one point",
        xlabel="first principal component",
        ylabel="second principal component",
    )
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    plt.show()


def draw_two_ways() -> None:
    axes = canvas("PEFT can train the new rows alone, or a copy of the whole matrix", 8.0, 2.8)
    for x, name, old, colour in (
        (0.6, "trainable_token_indices", "V old rows\nfrozen", GREY),
        (4.6, "modules_to_save", "V old rows\ntrained", ORANGE),
    ):
        axes.text(x + 1.4, 2.1, name, ha="center", weight="bold")
        box(axes, x, 0.6, 2.8, 1.35, old, colour)
        box(axes, x, 0.1, 2.8, 0.5, "K new rows, trained", ORANGE)
    plt.show()


def plot_losses(losses: Sequence[float]) -> None:
    fifth = max(1, len(losses) // 5)
    first, last = np.mean(losses[:fifth]), np.mean(losses[-fifth:])
    _, axes = plt.subplots(figsize=(7, 3))
    axes.plot(range(1, len(losses) + 1), losses, color=BLUE)
    axes.set(
        title=f"The mean loss was {first:.1f} in the first fifth, and {last:.1f} in the last",
        xlabel="step",
        ylabel="training loss (nats per token)",
    )
    plt.show()

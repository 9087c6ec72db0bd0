"""Diagrams and charts for lesson 14."""

from collections.abc import Mapping

from matplotlib import pyplot as plt

from helpers.course.drawing import arrow, box, canvas
from helpers.plots import BLUE, GREY, ORANGE


def draw_four_places() -> None:
    axes = canvas("A new EOS must be known in four places", 9.0, 2.5)
    box(axes, 3.8, 1.5, 1.4, 0.5, "<|end|>", ORANGE)
    places = (
        "The tokenizer\ngives it one id",
        "The chat template\nputs it after each reply",
        "The weights\nare trained to generate it",
        "generation_config.json\nstops at its id",
    )
    for number, text in enumerate(places):
        x = 0.05 + 2.25 * number
        box(axes, x, 0.1, 2.1, 0.75, text, BLUE)
        arrow(axes, (4.5, 1.47), (x + 1.05, 0.88))
    plt.show()


def plot_repairs(drift: Mapping[str, float], language: Mapping[str, float]) -> None:
    """Each model's loss on the chat model's replies, beside its loss on the new language."""
    figure, panels = plt.subplots(1, 2, figsize=(8.5, 2.9), sharey=True)
    labels = "loss on the replies (nats per token)", "target language (bits per byte)"
    for axes, scores, label in zip(panels, (drift, language), labels, strict=True):
        bars = axes.barh(list(scores), list(scores.values()), color=[GREY, ORANGE, BLUE, BLUE])
        axes.bar_label(bars, fmt="%.2f", padding=3)
        axes.set(xlabel=label, xlim=(0, 1.15 * max(scores.values())))
    panels[0].invert_yaxis()
    start, damaged, *_ = drift.values()
    figure.suptitle(
        f"Plain text changed the loss on replies by {damaged / start - 1:+.0%} (lower is better)"
    )
    plt.show()

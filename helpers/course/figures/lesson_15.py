"""Diagrams and charts for lesson 15."""

from collections.abc import Mapping

from matplotlib import pyplot as plt

from helpers.course.drawing import arrow, box, canvas
from helpers.plots import BLUE, GREY, ORANGE


def draw_two_tokenizers() -> None:
    axes = canvas("The merges travel in the GGUF file, but the pattern does not", 9.0, 2.6)
    for y, program, pattern, merges, colour in (
        (1.3, "transformers", "split by the pattern\nin tokenizer.json", "tokenizer.json", BLUE),
        (
            0.2,
            "llama.cpp",
            "split by a built-in pattern,\nchosen by its name",
            "the GGUF file",
            ORANGE,
        ),
    ):
        axes.text(0.05, y + 0.35, program, va="center", weight="bold")
        box(axes, 1.5, y, 2.6, 0.7, pattern, colour)
        arrow(axes, (4.15, y + 0.35), (4.65, y + 0.35))
        box(axes, 4.7, y, 2.2, 0.7, f"apply the merges\nin {merges}", BLUE)
        arrow(axes, (6.95, y + 0.35), (7.55, 0.85 + 0.35 * y))
    box(axes, 7.6, 0.7, 1.3, 0.8, "the ids\nmust be equal", GREY)
    plt.show()


def plot_speeds(speeds: Mapping[str, Mapping[str, float]], compression: float) -> None:
    figure, panels = plt.subplots(1, 2, figsize=(8.5, 2.3), sharey=True)
    for axes, measure in zip(panels, ("tokens per second", "characters per second"), strict=True):
        values = [row[measure] for row in speeds.values()]
        axes.bar_label(axes.barh(list(speeds), values, color=[GREY, ORANGE]), fmt="%.0f", padding=3)
        axes.set(xlabel=measure, xlim=(0, 1.15 * max(values)))
    panels[0].invert_yaxis()
    figure.suptitle(
        f"A compression ratio of {compression:.2f} made llama.cpp "
        f"{values[1] / values[0]:.2f} times as fast"
    )
    plt.show()

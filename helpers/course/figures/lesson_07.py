"""Lesson 07's diagrams and charts."""

from collections.abc import Mapping, Sequence

from matplotlib import pyplot as plt

from helpers.course.drawing import arrow, box, canvas
from helpers.course.real_results import real_result
from helpers.plots import BLUE, GREY, ORANGE, SKY


def draw_two_scores() -> None:
    """The worked example: the same six bytes, predicted as six tokens and as one."""
    axes = canvas("Model B has the higher perplexity, yet it finds the text more likely", 9.0, 2.5)
    for place, byte in enumerate("中国".encode()):
        box(axes, 1.0 + 0.8 * place, 1.15, 0.8, 0.7, f"{byte:X}\np = 1/4", SKY)
    box(axes, 1.0, 0.2, 4.8, 0.7, "one token for all six bytes\np = 1/512", ORANGE)
    for y, name, summary in (
        (1.5, "model A", "perplexity 4\n6 × 2 = 12 bits in all"),
        (0.55, "model B", "perplexity 512\n9 bits in all"),
    ):
        axes.text(0.05, y, name, va="center", weight="bold")
        arrow(axes, (5.9, y), (6.5, y))
        axes.text(6.6, y, summary, va="center")
    plt.show()


def draw_two_paths() -> None:
    """The worked example: two tokenizations of one text, whose probabilities add up."""
    axes = canvas("Two token sequences give the same text, and we score only one", 9.0, 2.5)
    box(axes, 0.05, 0.7, 1.1, 0.6, "context", GREY)
    box(axes, 2.3, 1.35, 3.0, 0.55, "tokenizer (new token)\np = 1/16", ORANGE)
    box(axes, 2.3, 0.1, 1.2, 0.55, "token\np = 1/4", SKY)
    box(axes, 4.1, 0.1, 1.2, 0.55, "izer\np = 1/4", SKY)
    box(axes, 6.7, 0.6, 2.25, 0.8, 'the text "tokenizer"\np = 1/16 + 1/16 = 1/8', GREY)
    for start, end in (
        ((1.15, 1.15), (2.3, 1.6)),
        ((1.15, 0.85), (2.3, 0.4)),
        ((3.5, 0.38), (4.1, 0.38)),
        ((5.3, 1.6), (6.7, 1.15)),
        ((5.3, 0.4), (6.7, 0.85)),
    ):
        arrow(axes, start, end)
    axes.text(6.0, 1.6, "scored", ha="center", style="italic")
    axes.text(6.1, 0.25, "not scored", ha="center", style="italic")
    plt.show()


def draw_control() -> None:
    """The design of the experiment: two runs that differ only in the expansion."""
    axes = canvas("The control gets the training, but not the new tokens", 9.0, 2.5)
    box(axes, 0.05, 0.7, 1.1, 0.6, "base model", GREY)
    for y, first, name, colour in (
        (1.3, "expand the\nvocabulary", "expanded\nmodel", ORANGE),
        (0.1, "keep the old\nvocabulary", "control", BLUE),
    ):
        for x, text in ((1.7, first), (3.5, "continual\npretraining"), (5.3, name)):
            box(axes, x, y, 1.4, 0.6, text, colour)
        for x in (3.1, 4.9):
            arrow(axes, (x, y + 0.3), (x + 0.4, y + 0.3))
        arrow(axes, (1.15, 0.8 + y / 3.5), (1.7, y + 0.3))
        arrow(axes, (6.7, y + 0.3), (7.25, 0.8 + y / 3.5))
    box(axes, 7.25, 0.55, 1.7, 0.9, "bits per byte\non the same\nheld-out text", GREY)
    plt.show()


def plot_controls(scores: Mapping[str, float], model: str) -> None:
    """This run beside SmolLM2's. `scores` has the base, the expanded model, then the controls."""
    panels = {"Tiny model, Chinese" if model == "tiny" else "Your model": scores}
    for language in ("Thai", "Chinese"):
        rows = real_result(f"control, {language}")["rows"]
        panels[f"SmolLM2-135M, {language}"] = {
            name: row[f"{language} bits per byte"] for name, row in rows.items()
        }
    figure, grid = plt.subplots(1, 3, figsize=(11, 3.4))
    winners = []
    for axes, (name, bars) in zip(grid, panels.items(), strict=True):
        _, expanded, *controls = values = list(bars.values())
        labels = [label.replace("unexpanded,", "control,").replace(" (", "\n(") for label in bars]
        drawn = axes.barh(labels, values, color=[GREY, ORANGE, *[BLUE] * len(controls)])
        axes.bar_label(drawn, fmt="%.3f", padding=3)
        winners.append("expansion" if expanded < min(controls) else "the control")
        axes.set(
            title=f"{name}:\n{winners[-1]} wins",
            xlabel="bits per byte (lower is better)",
            xmargin=0.3,
            ylim=(len(scores) - 0.4, -0.6),
        )
    figure.suptitle(
        "Whether expansion improves quality depends on the model and the language"
        if len(set(winners)) > 1
        else "Each expanded model beside its control"
    )
    plt.show()


def plot_sizes(sizes: Sequence[int], ratios: Sequence[float], rare: Sequence[float]) -> None:
    """The compression ratio, and the percentage of rare new tokens, at each number of them."""
    figure, both = plt.subplots(1, 2, figsize=(9, 3.4))
    panels = (
        (ratios, "The gain", "compression ratio"),
        (rare, "The risk", "new tokens seen\nfewer than 10 times (%)"),
    )
    for axes, (values, title, label) in zip(both, panels, strict=True):
        axes.semilogx(sizes, values, "o-", base=2)
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.set(title=title, xlabel="new tokens", ylabel=label, ylim=(0, 1.1 * max(*values, 1)))
    figure.suptitle(f"With {sizes[-1]:,} new tokens, {rare[-1]:.0f}% of them are rare in our text")
    plt.show()

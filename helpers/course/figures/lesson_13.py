"""Charts for lesson 13."""

from collections.abc import Mapping, Sequence

from matplotlib import pyplot as plt

from helpers.evaluation.results import Results
from helpers.plots import BLUE, GREY, ORANGE


def plot_ratios(sizes: Sequence[int], ratios: Mapping[str, Sequence[float]]) -> None:
    _, axes = plt.subplots(figsize=(7, 3.3))
    for (label, values), colour in zip(ratios.items(), (ORANGE, BLUE), strict=True):
        axes.plot(sizes, values, "o-", color=colour, label=label)
    language, code = (values[-1] for values in ratios.values())
    axes.set(
        title=f"{sizes[-1]:,} tokens give the language {language:.2f}, and code {code:.2f}",
        xlabel="new tokens (logarithmic scale)",
        ylabel="compression ratio, held out",
        xscale="log",
    )
    axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
    axes.minorticks_off()
    axes.legend()
    plt.show()


def plot_outcome(results: Mapping[str, Results]) -> None:
    """The base, the expanded model and the control, in length and in both languages' loss."""
    target = [each["target"]["bits_per_byte"] for each in results.values()]
    panels: dict[str, Sequence[float]] = {
        "target language, tokens": [each["target"]["tokens"] for each in results.values()],
        "target language, bits per byte": target,
        "English, bits per byte": [each["original"]["bits_per_byte"] for each in results.values()],
    }
    figure, row = plt.subplots(1, 3, figsize=(9, 2.5), sharey=True)
    for axes, (label, values) in zip(row, panels.items(), strict=True):
        bars = axes.barh(list(results), values, color=[GREY, ORANGE, BLUE])
        axes.bar_label(bars, fmt="{:,.0f}" if "tokens" in label else "{:.3f}", padding=3)
        axes.set(xlabel=label, xlim=(0, 1.3 * max(values)))
    row[0].invert_yaxis()
    figure.suptitle(
        f"Against the control, the expanded model has {target[1] / target[2] - 1:+.0%} bits per "
        "byte (lower is better)"
    )
    plt.show()

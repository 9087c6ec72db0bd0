"""Say in words what got worse, what got better, and what to do next. Bad news comes first."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from helpers.evaluation.results import Change, Control, Outcome, Results, Scores
from helpers.training.record import TrainingRecord
from helpers.training.stages import TOLERANCE

_NOTABLE_ACCURACY_DROP = 0.1
_NOTABLE_SHARE_OF_REPLIES = 0.25
_ENOUGH_PASSES = 3
_LONG_PASSAGE_BYTES = 500
_REPLY_FAULTS = {
    "unfinished": "do not end their turn",
    "invalid": "contain invalid UTF-8",
    "strayed": "stray into another script",
}


class Point(NamedTuple):
    kind: Literal["worse", "unclear", "good"]
    role: str  # "target", "original" or "independent"
    measure: Literal["bits", "accuracy", "replies", "tokens", "control"]
    sentence: str


class Verdict(NamedTuple):
    outcome: Outcome
    points: list[Point]
    next_step: str

    def __str__(self) -> str:
        return " ".join(point.sentence for point in self.points)


def verdict(
    before: Results,
    after: Results,
    changes: dict[str, Change],
    training: TrainingRecord | None = None,
    control: Control | None = None,
) -> Verdict:
    """Judge the `changes` from one model's results to another's, which `training` led to."""
    points: list[Point] = []
    for role, change in changes.items():
        name = describe(role, after[role])
        points.append(_bits(role, name, change))
        points += _accuracy(role, name, before[role], after[role], change)
        points += _replies(role, name, before[role], after[role])
    if control:
        points.append(_against_control(control["change"]["target"]))
    ratio = changes["target"]["times_fewer_tokens"]
    sentence = (
        f"The compression ratio is {ratio:.2f}: the base needs that many times as many tokens."
    )
    points.append(Point("good", "target", "tokens", sentence))
    # A language whose accuracy or replies got worse is not "kept", whatever its loss says.
    doubted = {point.role for point in points if point.kind != "good"} - {"target"}
    points = [point for point in points if point.kind != "good" or point.role not in doubted]
    points.sort(key=lambda point: ("worse", "unclear", "good").index(point.kind))
    outcome: Outcome = "better" if points[0].kind == "good" else points[0].kind
    return Verdict(
        outcome, points, _next_step(points, after["target"], changes["target"], training)
    )


def describe(role: str, scores: Scores) -> str:
    """Such as `the target language (Thai)`."""
    if role == "independent":
        return f"{scores['language']} of another kind than the replay"
    return f"the {role} language ({scores['language']})"


def count_faults(scores: Scores) -> dict[str, int]:
    """How many replies have each of the faults that a user notices first."""
    samples = scores["samples"]
    return {
        "unfinished": sum(each["ended"] is False for each in samples),
        "invalid": sum(each["invalid"] for each in samples),
        "strayed": sum(each["strayed"] for each in samples),
    }


def _bits(role: str, name: str, change: Change) -> Point:
    value, bounds = change["bits_per_byte"], change["bits_per_byte_interval"]
    low, high = bounds or (value, value)
    moved = f"bits per byte {'rose' if value > 0 else 'fell'} {abs(value):.1%}"
    moved += f" ({low:+.1%} to {high:+.1%})" if bounds else ", on too few texts to be sure"
    allowed = 0 if role == "target" else TOLERANCE
    if low > 0 and value > allowed:
        return Point("worse", role, "bits", f"The model is WORSE at {name}: {moved}.")
    aim = "is better at" if role == "target" else "has kept"
    if high > allowed or not bounds:
        return Point(
            "unclear", role, "bits", f"It is not clear that the model {aim} {name}: {moved}."
        )
    return Point("good", role, "bits", f"The model {aim} {name}: {moved}.")


def _against_control(change: Change) -> Point:
    """Whether the new tokens were worth it: training alone also improves on the base."""
    value, bounds = change["bits_per_byte"], change["bits_per_byte_interval"]
    gap = f"needs {abs(value):.1%} {'more' if value > 0 else 'fewer'} bits per byte"
    gap += f" ({bounds[0]:+.1%} to {bounds[1]:+.1%})" if bounds else ""
    control = "the control, which trained as long with no new tokens"
    if bounds and bounds[0] > 0:
        return Point("unclear", "target", "control", f"The model loses to {control}: it {gap}.")
    result = "beats" if bounds and bounds[1] < 0 else "cannot be told from"
    return Point("good", "target", "control", f"The model {result} {control}: it {gap}.")


def _accuracy(role: str, name: str, old: Scores, new: Scores, change: Change) -> Iterator[Point]:
    if not (old["task"] and new["task"] and change["accuracy_interval"]):
        return
    first, second = old["task"]["accuracy"], new["task"]["accuracy"]
    moved, (low, high) = f"from {first:.0%} to {second:.0%}", change["accuracy_interval"]
    if high < 0:
        yield Point(
            "worse", role, "accuracy", f"The model is WORSE at {name}: task accuracy fell {moved}."
        )
    elif first - second >= _NOTABLE_ACCURACY_DROP:
        sentence = f"Task accuracy in {name} fell {moved}, on too few questions to be sure."
        yield Point("unclear", role, "accuracy", sentence)
    elif low > 0:
        yield Point("good", role, "accuracy", f"Task accuracy in {name} rose {moved}.")


def _replies(role: str, name: str, old: Scores, new: Scores) -> Iterator[Point]:
    before, after, total = count_faults(old), count_faults(new), len(new["samples"])
    for key, fault in _REPLY_FAULTS.items():
        if after[key] - before[key] >= max(2, _NOTABLE_SHARE_OF_REPLIES * total):
            counts = f"{after[key]} {fault}, against {before[key]} of the base's"
            sentence = f"Of {total} replies in {name}, {counts}."
            yield Point("worse", role, "replies", sentence)


def _next_step(
    points: list[Point], scores: Scores, target: Change, training: TrainingRecord | None
) -> str:
    """The remedy that fits the cause of the worst point."""
    worse = [point for point in points if point.kind == "worse"]
    forgot = any(point.role != "target" for point in worse)
    behind = target["bits_per_byte"] >= 0 or ("target", "accuracy") in [each[1:3] for each in worse]
    steps = []
    if forgot:
        steps.append(
            "The model has forgotten some of what it knew (catastrophic forgetting). Raise "
            "--replay-share, give --replay more varied text, or lower the learning rates."
        )
    if behind and training and _used_up_the_corpus(training):
        steps.append(
            "There is too little text to beat the base, and more steps would only overfit. Collect "
            "more text, or keep the base model."
        )
    elif behind:
        steps.append(
            "New tokens need more training before they pay off. Raise --steps, if the corpus is "
            "large enough; until then, keep the base model for quality."
        )
    if any(point.measure == "control" and point.kind != "good" for point in points):
        steps.append(
            "So far the new tokens buy speed and context, not quality. If quality matters more, "
            "use the model in the folder 'control'."
        )
    if steps:
        return " ".join(steps)
    if worse:
        return "Read the replies. To mend them, train longer on text like the replies you want."
    if points[0].kind == "unclear":
        return "Score more text or more questions before you decide."
    cut_short = scores["sampled"] and scores["bytes"] < _LONG_PASSAGE_BYTES * scores["texts"]
    if cut_short and target["times_fewer_tokens"] > 1:
        return (
            "Only short passages were scored, which can flatter an expanded model. Confirm the "
            "result on 100 KB with `vocabx evaluate --held-out`, and read some replies."
        )
    return "Read some replies, and then use the model."


def _used_up_the_corpus(training: TrainingRecord) -> bool:
    """Whether training went over the text several times, or stopped improving on validation."""
    last = training["stages"][-1]
    seen = training["trained_tokens"] * (1 - last["replay"]) / training["corpus_tokens"]
    losses = [point["target"] for point in last["validation"]]
    return seen >= _ENOUGH_PASSES or (seen >= 1 and bool(losses) and losses[-1] > min(losses))

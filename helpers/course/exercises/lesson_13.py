"""Reference solutions for lesson 13."""

from helpers.course.exercises.reference import exercise


@exercise(
    by_hand=[((600, 1, 1), "A token costs 6 FLOPs for each parameter, and an hour has 3,600 s.")],
    draw=lambda rng: (rng.randint(1, 70) * 1e9, rng.randint(1, 99) * 1e9, rng.randint(1, 9) * 1e14),
    hint="Divide the FLOPs of the whole run by those of one hour.",
)
def gpu_hours(parameters: float, tokens: float, flops_per_second: float) -> float:
    return 6 * parameters * tokens / flops_per_second / 3600


@exercise(
    by_hand=[
        ((1, 2), "A token of training costs 6. Serving an old token used to cost 2, and now 1."),
        ((1, 4), "With a ratio of 4, three quarters of the serving cost is saved."),
    ],
    draw=lambda rng: (rng.randint(1, 99) * 1e8, rng.randint(105, 500) / 100),
    hint="Divide the cost of the extra training by the saving on each old token.",
)
def break_even_tokens(extra_tokens: float, ratio: float) -> float:
    return 3 * extra_tokens / (1 - 1 / ratio)

"""Reference solutions for lesson 15."""

from helpers.course.exercises.reference import exercise


@exercise(
    by_hand=[
        ((0.5, 2.0, 1.0), "Count the tokens that are left: half stay, and half are halved."),
        ((0.0, 2.0, 1.25), "Every token costs more, the English ones too."),
    ],
    draw=lambda rng: (
        rng.randint(1, 9) / 10,
        rng.randint(11, 50) / 10,
        rng.randint(100, 130) / 100,
    ),
    hint="The speed-up is the old time divided by the new time.",
)
def overall_speed_up(target_share: float, ratio: float, cost: float) -> float:
    return 1 / ((target_share / ratio + 1 - target_share) * cost)


@exercise(
    by_hand=[
        ((1, 32, 8), "One group has 32 weights, and a scale of 2 bytes."),
        ((1, 64, 4), "Two 4-bit weights share a byte, and each group has its own scale."),
    ],
    draw=lambda rng: (rng.randint(1, 9999), 32 * rng.randint(1, 128), rng.choice([4, 8])),
    hint="Multiply the number of groups by the bytes of one group.",
)
def quantized_bytes(rows: int, hidden: int, bits: int) -> int:
    return rows * hidden // 32 * (4 * bits + 2)

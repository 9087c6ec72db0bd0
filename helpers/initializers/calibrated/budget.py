"""How many steps calibration takes."""

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter

lazy from transformers import PreTrainedModel

from helpers.errors import VocabError
from helpers.model.device import compute_tier
lazy from helpers.initializers.calibrated.fit import Fit

_DEFAULT_STEPS = {"tiny": 100, "cpu": 240, "accelerator": 2000}
_TIMED_STEPS = 4


@dataclass(frozen=True)
class Budget:
    """How long a data-driven initializer works. Give `steps` or `seconds`, or neither.

    The default is 100 steps for a model under 20 million parameters, and otherwise 240 on a CPU
    and 2,000 on a GPU.

    Args:
        steps: The number of optimization steps, 0 or more.
        seconds: Take as many steps as a short trial suggests will fit in this time.
        at_most: An upper limit on the default number of steps. It does not limit the other two.
    """

    steps: int | None = None
    seconds: float | None = None
    at_most: int | None = None

    def __post_init__(self) -> None:
        if self.steps is not None and self.seconds is not None:
            raise VocabError("Give calibration a number of steps or of seconds, not both.")
        if self.steps is not None and self.steps < 0:
            raise VocabError(f"Calibration cannot take {self.steps} steps; give 0 or more.")
        if self.seconds is not None and not 0 < self.seconds < float("inf"):
            raise VocabError(f"Calibration cannot take {self.seconds} seconds; give more than 0.")

    def count(self, model: PreTrainedModel, fresh: Callable[[], Fit], began: float) -> int:
        """Return the number of steps to take on `model`.

        For a budget in seconds, which run from the `perf_counter` time `began`, it times a few
        steps of a fit that `fresh` creates. They are thrown away, so that the count alone
        reproduces the result.
        """
        if self.seconds is None:
            return self.expected_steps(model, 0, 0)
        if not self.trial_steps((asked := perf_counter()) - began):
            return 0
        trial, ready = fresh(), perf_counter()
        step_seconds = trial.run(_TIMED_STEPS)
        return self.expected_steps(model, perf_counter() - began + ready - asked, step_seconds)

    def trial_steps(self, spent: float) -> int:
        """The steps that `count` times. It times none if `spent` has used up the seconds."""
        return _TIMED_STEPS if self.seconds is not None and spent < self.seconds else 0

    def expected_steps(self, model: PreTrainedModel, spent: float, step_seconds: float) -> int:
        """The number of steps on `model`, if all that is not a step takes `spent` seconds."""
        if self.seconds is not None:
            return max(0, int((self.seconds - spent) / step_seconds))
        default = _DEFAULT_STEPS[compute_tier(model)]
        return min(default, self.at_most or default) if self.steps is None else self.steps

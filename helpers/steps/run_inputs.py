"""Read and check the inputs of `vocabx run`, so that bad input is refused before any slow step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from transformers import PreTrainedTokenizerBase

from helpers.checkpoint.architecture import read_architecture
from helpers.checkpoint.reader import Checkpoint
from helpers.checkpoint.trained import require_unquantized
from helpers.data.built_in import INDEPENDENT_TEXT, default_original
from helpers.data.corpus import Corpus, CorpusLike, as_corpus
from helpers.errors import VocabError
from helpers.evaluation.eval_set import EvalSet
from helpers.files.hub import NameOrPath
from helpers.files.packages import install_hint
from helpers.initializers.calibrated.budget import Budget
from helpers.initializers.interface import Initializer
from helpers.initializers.registry import DataDriven, check_inputs, find_initializer
from helpers.model.device import Hardware
from helpers.model.pace import Pace
from helpers.steps import time_budget
from helpers.steps.evaluate import read_eval_set
from helpers.steps.tokenizer import DEFAULT_TOKENS, write_tokenizer
from helpers.steps.training_setup import TrainingInputs
from helpers.tokens.marks import KeepMarks
from helpers.tokens.summary import TokenizerSummary
from helpers.training.fitting import fit_plan
from helpers.training.memory import Footprint
from helpers.training.plan import Plan

EVAL_BYTES, _FEWEST_EVAL_BYTES = 20_000, 2_500


@dataclass
class RunInputs:
    """The arguments of `run`, which describes them, and what follows from them."""

    model: NameOrPath
    corpus: CorpusLike
    new_tokens: int | None = None
    words: NameOrPath | None = None
    keep: CorpusLike | None = None
    keep_marks: KeepMarks = None
    init: str | Initializer | None = None
    budget: Budget | None = None
    untie: bool = False
    replay: CorpusLike | None = None
    plan: Plan | None = None
    hardware: Hardware | None = None
    original: CorpusLike | None = None
    task: NameOrPath | None = None
    original_task: NameOrPath | None = None
    eval_bytes: int | None = None
    control: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        plan, hardware = self.plan or Plan(), self.hardware or Hardware()
        self.initializer = find_initializer(self.init, has_corpus=True)
        self.fitted = isinstance(self.initializer, DataDriven)
        if self.fitted and not self.budget:
            seconds = plan.minutes and time_budget.calibration_seconds(plan.minutes)
            self.budget = Budget(seconds=seconds, at_most=plan.steps and 2 * plan.steps)
        check_inputs(self.initializer, has_corpus=self.fitted, has_budget=self.budget is not None)

        if not (original := self.original or self.replay or default_original()):
            raise VocabError(
                "Forgetting is measured on original-language text; give --original or --replay, or "
                f"for the built-in English {install_hint('course')}."
            )
        self.texts = {"target": as_corpus(self.corpus), "original": as_corpus(original)}
        replay = None if self.replay is None else as_corpus(self.replay)
        if replay and next(replay.documents()) and _overlap(replay, self.texts["original"]):
            # Replay improves a model on its own kind of text, which hides forgetting there.
            self.texts["independent"] = Corpus(INDEPENDENT_TEXT)
        self.training = TrainingInputs(
            self.texts["target"], replay, plan, hardware, self.seed, self.fitted
        )
        self.eval_sets = self._eval_sets(EVAL_BYTES if self.eval_bytes is None else self.eval_bytes)

        self.source = Checkpoint.open(self.model)
        read_architecture(self.source)
        if plan.trains_backbone or self.control:
            require_unquantized(self.source)

    def require_memory(self) -> None:
        """Refuse a plan that cannot fit, however few tokens are learned."""
        added = max(1, DEFAULT_TOKENS if self.new_tokens is None else self.new_tokens)
        added = min(added, self.texts["target"].size.bytes)
        footprint = Footprint(self.source, self.training.hardware, added, added, self.untie)
        fit_plan(self.training.plan, footprint, self.training.hardware.memory())

    def write_tokenizer(self, out: Path) -> TokenizerSummary:
        return write_tokenizer(
            self.model,
            self.texts["target"],
            out,
            new_tokens=self.new_tokens,
            words=self.words,
            keep=self.keep,
            keep_marks=self.keep_marks,
            untie=self.untie,
            original=self.texts["original"],
        )

    def fit_evaluation(self, tokenizers: Sequence[PreTrainedTokenizerBase], pace: Pace) -> float:
        """Score less text if evaluation would take too much of the time. Return its seconds."""
        minutes, size = self.training.plan.minutes, EVAL_BYTES
        while True:
            seconds = time_budget.evaluation_seconds(self.eval_sets.values(), tokenizers, pace)
            too_slow = minutes and seconds > time_budget.EVALUATION_SHARE * 60 * minutes
            if not too_slow or self.eval_bytes or (size := size // 2) < _FEWEST_EVAL_BYTES:
                return seconds
            self.eval_sets = self._eval_sets(size)

    def _eval_sets(self, size: int) -> dict[str, EvalSet]:
        eval_sets = {
            role: read_eval_set(self.texts[role], task, size, held_out=True)
            for role, task in (("target", self.task), ("original", self.original_task))
        }
        if "independent" in self.texts:
            other = EvalSet.of(self.texts["independent"].documents(), size)
            eval_sets["independent"] = replace(other, items=[], generates=False)
        return eval_sets


def _overlap(first: Corpus, second: Corpus) -> bool:
    paths = [{Path(name).expanduser().resolve() for name in each.names} for each in (first, second)]
    return any(a.is_relative_to(b) or b.is_relative_to(a) for a in paths[0] for b in paths[1])

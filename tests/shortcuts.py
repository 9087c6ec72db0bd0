"""Smaller values for the library's fixed amounts of work, which would dominate a tiny run.

Subprocesses and the lessons that nbval runs keep the real values.
"""

_VALUES = {
    "helpers.evaluation.speed._SECONDS": 0,  # for timing two models against each other
    "helpers.evaluation.replies._TEXT_TOKENS": 4,  # the length of each reply in a report
    "helpers.steps.dry_run._TIMED_SECONDS": 0.2,  # for timing a stage's steps
    "helpers.steps.training_setup.MAX_CORPUS_BYTES": 1_000_000,  # or all of `en` is tokenized
}


def take_shortcuts(monkeypatch):
    for name, value in _VALUES.items():
        monkeypatch.setattr(name, value)

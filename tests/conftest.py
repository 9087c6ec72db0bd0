import os

import pytest
from hypothesis import settings
from shortcuts import take_shortcuts
lazy import transformers
lazy from kernel import SharedKernel

import helpers
lazy from helpers.course.lesson import speed_up_garbage_collection

# The tests compare bytes, and losses to many digits, which only a CPU repeats. So they hide any
# GPU before torch first looks for one. test_gpu.py gives it back to the commands that it starts.
os.environ.setdefault("HIDDEN_GPUS", os.environ.get("CUDA_VISIBLE_DEVICES", "0"))
os.environ["CUDA_VISIBLE_DEVICES"] = ""

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    transformers.logging.disable_progress_bar()
    speed_up_garbage_collection()


@pytest.fixture(autouse=True)
def shortcuts(monkeypatch):
    take_shortcuts(monkeypatch)


@pytest.fixture(autouse=True)
def findings_need_not_hold(monkeypatch):
    """`make test` enforces them for nbval, which runs the lessons at their defaults."""
    monkeypatch.delenv("CHECK_LESSON_FINDINGS", raising=False)


@pytest.fixture(scope="session")
def chinese():
    return helpers.sample(helpers.Corpus("zh").train(), 150_000)


@pytest.fixture(scope="session")
def english():
    return helpers.sample(helpers.Corpus("en").train(), 60_000)


@pytest.fixture(scope="session")
def growth(chinese):
    return helpers.grow_tokenizer("tiny", chinese, 300)


@pytest.fixture(scope="session")
def layout(growth):
    return helpers.Layout.between(growth.base, growth.vocabulary)


@pytest.fixture(scope="session")
def expanded(growth, tmp_path_factory):
    """The tiny model with 300 new tokens. Tests copy it before changing it."""
    folder = tmp_path_factory.mktemp("expanded")
    helpers.expand_checkpoint("tiny", growth.vocabulary, folder)
    return folder


@pytest.fixture(scope="session")
def corpus_file(chinese, tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "zh.txt"
    path.write_text("\n".join(chinese), encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def kernel():
    yield (kernel := SharedKernel())
    if kernel.has_kernel:
        kernel.shutdown_kernel(now=True)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"

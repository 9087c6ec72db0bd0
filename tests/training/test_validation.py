import copy

import numpy as np
import pytest
import torch

import helpers
from helpers import Batches, Plan, Stage
from helpers.training.validation import score


@pytest.fixture(scope="module")
def texts(chinese):
    tokenizer = helpers.load_tokenizer("tiny")
    return helpers.pack(tokenizer, chinese[:1])[:200], helpers.pack(tokenizer, chinese[5:9])[:512]


def loss(model, ids):
    batch = torch.tensor(np.array(ids)).long().view(-1, 32)
    return model(batch, labels=batch).loss.item()


@pytest.mark.parametrize("trains", ["everything", "lora"])
def test_a_stage_that_only_overfits_ends_where_it_began(texts, trains):
    model = helpers.load_model("tiny")
    before, stages = copy.deepcopy(model.state_dict()), [Stage(trains, 20, 1e-2, 1e-2)]
    (log,) = helpers.train_stages(
        model, stages, texts[0], batches=Batches(4, 32), validation=texts[1:]
    )
    assert [point["step"] for point in log.validation] == [0, 10, 20] and log.kept_step == 0
    assert log.validation[0]["target"] == pytest.approx(loss(model, texts[1]), rel=1e-4)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_the_best_step_is_restored_and_validating_changes_no_step(texts, monkeypatch, tmp_path):
    monkeypatch.setattr(
        "helpers.training.validation.score", lambda point, _: abs(point["step"] - 10)
    )
    stages, logs = [Stage("everything", 20, 1e-3, 1e-3)], []
    for options in ({}, *[{"validation": texts[1:], "checkpoints": tmp_path}] * 2):  # and resumed
        model = helpers.load_model("tiny")
        logs += helpers.train_stages(model, stages, texts[0], batches=Batches(4, 32), **options)
        if options:
            assert loss(model, texts[1]) == pytest.approx(
                logs[-1].validation[1]["target"], rel=1e-4
            )
    assert logs[0].loss == logs[1].loss and [log.kept_step for log in logs] == [20, 10, 10]


def test_forgetting_counts_against_a_gain():
    start = {"step": 0, "target": 4.0, "original": 2.0}
    kept, forgot = (start | {"target": t, "original": o} for t, o in ((3.6, 2.02), (3.4, 2.2)))
    assert score(kept, start) == pytest.approx(-0.1)
    assert score(forgot, start) == pytest.approx(-0.15 + 2 * 0.08)


def test_the_defaults_follow_the_size_of_the_corpus(corpus_file, out):
    model = helpers.load_model("tiny")
    steps = [sum(s.steps for s in Plan().resolve(model, True, n)[0]) for n in (100, 20_480, 10**6)]
    assert steps == [20, 50, 300]  # four passes, of which a fifth of each step is replay
    assert sum(stage.steps for stage in Plan(steps=99).resolve(model, True, 100)[0]) == 99
    assert (
        helpers.write_tokenizer("tiny", corpus_file, out)["added"]
        == helpers.Corpus(corpus_file).size.bytes // 125
    )

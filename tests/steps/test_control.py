import gc
import json
import weakref

import pytest
from support import contents, load

import helpers
from helpers import Budget, Hardware, Plan, VocabError
from helpers.steps import control, evaluate, train


@pytest.fixture
def run(corpus_file, out):
    plan = Plan(["new_rows:steps=2", "lora:steps=12,body_lr=3e-4"], batch_size=2, length=32)
    options = {"new_tokens": 100, "budget": Budget(2), "eval_bytes": 500, "plan": plan}
    return lambda **more: helpers.run(
        "tiny", corpus_file, out, hardware=Hardware("cpu"), **options, **more
    )


def test_the_control_is_the_base_trained_with_the_same_settings(run, out):
    report = run(control=True)
    found = report["control"]
    assert load(out / "control").config.vocab_size == 2048
    (stage,) = found["training"]["stages"]
    assert (stage["trains"], stage["body_lr"]) == ("lora", 3e-4)
    assert found["training"]["batches"] == report["training"]["batches"]
    ours, theirs = report["expanded"]["target"], found["scores"]["target"]
    assert theirs["tokens"] == report["base"]["target"]["tokens"] > ours["tokens"]
    gap = ours["bits_per_byte"] / theirs["bits_per_byte"] - 1
    assert found["change"]["target"]["bits_per_byte"] == pytest.approx(gap)
    assert "the control" in report["verdict"] and f"{abs(gap):.1%}" in report["verdict"]
    assert "Against the control" in (out / "report.html").read_text(encoding="utf-8")
    assert json.loads((out / "report.json").read_bytes())["control"]["seconds"] == found["seconds"]


def test_a_resumed_run_gives_the_control_the_time_of_the_first_attempt(run, out, monkeypatch):
    def stop(*_):
        raise VocabError("stopped")

    with monkeypatch.context() as patch, pytest.raises(VocabError, match="stopped"):
        patch.setattr("helpers.steps.run.train_control", stop)
        run(control=True)
    for pattern, key in (("seconds-*.json", "value"), ("progress.json", "seconds")):
        for file in out.rglob(pattern):
            file.write_text(json.dumps(json.loads(file.read_bytes()) | {key: 1000}))
    limits = []
    monkeypatch.setattr(control, "train_into", lambda *given: stop(limits.append(given[3].plan)))
    before = contents(out)
    with pytest.raises(VocabError, match="stopped"):
        run(control=True)
    assert 3000 <= 60 * limits[0].minutes < 3500  # calibration and two stages
    assert all(contents(out)[name] == data for name, data in before.items() if "saved" in name)


def test_the_trained_model_is_freed_before_evaluation_loads_two_more(run, monkeypatch):
    models, alive = [], []

    def for_training(*given):
        models.append(weakref.ref(model := helpers.load_model(given[1])))
        return model

    def for_evaluation(*given):
        alive.extend(each() is not None for each in models)
        return helpers.load_model(given[1])

    monkeypatch.setattr(train, "load_on", for_training)
    monkeypatch.setattr(evaluate, "load_on", for_evaluation)
    gc.disable()
    try:
        run()
    finally:
        gc.enable()
    assert alive == [False, False]


TRAINED = {"stages": [{"trains": "new_rows", "body_lr": 0.0}, {"trains": "lora", "body_lr": 0.5}]}


def test_the_control_does_not_inherit_the_expanded_models_default_rates():
    assert control.control_plan(Plan(), TRAINED, 1).given_settings() == [{"trains": "lora"}]


def test_the_control_keeps_what_the_user_chose():
    plan = Plan(["new_rows:steps=3", "lora:steps=4,body_lr=0.5"], replay_share=0.3)
    own = control.control_plan(plan, TRAINED, 1)
    assert own.given_settings() == [{"trains": "lora", "body_lr": 0.5}]
    assert (own.replay_share, own.minutes) == (0.3, 1)

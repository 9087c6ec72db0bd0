import pytest
import torch
from architectures import ARCHITECTURES, build
from support import EMBED, HEAD, but_the_card, move_specials_to_front, tensors

import helpers
from helpers import Budget, Calibrated, Plan, VocabError
from helpers.data.conversations import Conversation
from helpers.initializers.calibrated.fit import Fit
from helpers.initializers.calibrated.frozen_model import FrozenModel
from helpers.initializers.calibrated.negatives import negative_examples
from helpers.training.loss import ModelWithLoss


@pytest.fixture
def base():
    return helpers.load_model("tiny")


@pytest.fixture
def grow(growth, layout, chinese):
    def call(model, budget, texts=chinese, **options):
        init = Calibrated(model, growth.base, growth.vocabulary, texts, budget)
        return helpers.expand_model(model, layout, init, **options), init.steps

    return call


def same(first, second):
    return all(torch.equal(value, second[name]) for name, value in first.items())


@pytest.mark.parametrize("tied", [False, True])
def test_steps_beat_the_mean_keep_english_and_change_no_old_weight(
    base, grow, growth, layout, tied
):
    if tied:
        base.config.tie_word_embeddings = True
        base.model.embed_tokens.weight = base.lm_head.weight
    before = {name: value.clone() for name, value in base.state_dict().items()}
    models = [helpers.expand_model(base, layout), *(grow(base, Budget(n))[0] for n in (0, 60))]
    target, english = (
        [
            helpers.bits_per_byte(
                model, growth.tokenizer, helpers.sample(helpers.Corpus(name).held_out(), 6000)
            )
            for model in models
        ]
        for name in ("zh", "en")
    )
    assert target[2] + 0.02 < target[1] < target[0]
    assert english[2] < 1.005 * english[0]
    fitted = models[2]
    assert (fitted.lm_head.weight is fitted.model.embed_tokens.weight) == tied
    assert same(before, base.state_dict())
    assert same(before, {name: value[:2048] for name, value in fitted.state_dict().items()})
    assert all(p.grad is None and p.requires_grad for p in base.parameters())


def test_a_time_budget_gives_a_count_that_reproduces_it(base, grow, monkeypatch):
    clock = iter(range(1000))
    for module in ("initializer", "budget", "fit"):
        monkeypatch.setattr(
            f"helpers.initializers.calibrated.{module}.perf_counter", lambda: next(clock)
        )
    timed, steps = grow(base, Budget(seconds=20))
    assert steps == 11  # eight ticks gone and one to set up again; a step takes a tick
    assert same(timed.state_dict(), grow(base, Budget(steps))[0].state_dict())
    assert not same(timed.state_dict(), grow(base, Budget(steps), seed=1)[0].state_dict())


def test_no_step_is_timed_once_the_seconds_are_used_up(base, grow, monkeypatch):
    monkeypatch.delattr(Fit, "step")
    assert grow(base, Budget(seconds=1e-9))[1] == 0


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_every_architecture_moves_both_kinds_of_row(name, grow, layout, chinese):
    model = build(name)
    grown, start = grow(model, Budget(2), chinese[:3])[0], helpers.expand_model(model, layout)
    for layer in ("get_input_embeddings", "get_output_embeddings"):
        ours, theirs = (getattr(each, layer)().weight for each in (grown, start))
        assert ours.isfinite().all() and torch.equal(ours[:2048], theirs[:2048])
        assert not torch.allclose(ours[2048:], theirs[2048:])


def test_moved_ids_get_the_same_rows(expanded, chinese, tmp_path):
    moved = move_specials_to_front(expanded, tmp_path / "moved")
    for name, tokenizer in (("a", expanded), ("b", moved)):
        init = Calibrated("tiny", "tiny", tokenizer, chinese, Budget(3))
        helpers.expand_checkpoint("tiny", tokenizer, tmp_path / name, init=init)
    first, second = tensors(tmp_path / "a"), tensors(tmp_path / "b")
    assert all(torch.equal(first[name][2048:], second[name][2048:]) for name in (EMBED, HEAD))


def test_conversations_are_read_through_the_old_template(growth, expanded):
    old = helpers.load_tokenizer("tiny")
    old.chat_template = "{% for m in messages %}[{{ m.role }}] {{ m.content }}{% endfor %}"
    chat = Conversation.of([{"role": "user", "content": "中国"}], "here")
    ids = Calibrated("tiny", old, expanded / "tokenizer.json", [chat]).ids
    assert growth.tokenizer.decode(ids) == f"{old.bos_token}[user] 中国{old.eos_token}"


def test_a_chat_model_gets_negatives_from_inside_its_template_too(base, layout):
    old = helpers.load_tokenizer("tiny")
    old.chat_template = "{{ bos_token }}{% for m in messages %}We must {{ m.content }}{% endfor %}"
    with torch.no_grad():
        states, _ = negative_examples(FrozenModel(base, len(old), [old.bos_token_id]), layout, old)
        opened = base.model(torch.tensor([old.encode("We must")])).last_hidden_state[0, -1]
    assert (states - opened).abs().amax(1).min() < 1e-4


def test_one_short_document_is_enough(base, grow):
    grown, steps = grow(base, Budget(4), ["中国"])
    assert steps == 4 and grown.lm_head.weight.isfinite().all()


def test_text_without_new_tokens_is_reported(base, grow, layout):
    with pytest.warns(UserWarning, match="No new token is in the corpus"):
        grown, steps = grow(base, Budget(3), ["only English"])
    plain = helpers.expand_model(base, layout, "asymmetric")
    assert steps == 0 and same(grown.state_dict(), plain.state_dict())


def test_bad_arguments(base, layout):
    with pytest.raises(VocabError, match="other tokenizers"):
        helpers.expand_model(base, layout, Calibrated(base, "tiny", "tiny", ["a"]))
    with pytest.raises(VocabError, match="not a name"):
        Calibrated(base, "tiny", "tiny", "zh")
    with pytest.raises(VocabError, match="0 or more"):
        Budget(-1)


def test_a_stopped_run_resumes_without_calibrating_again(corpus_file, tmp_path, out, monkeypatch):
    def run(folder):
        plan = Plan(["new_rows"], 11, replay_share=0, batch_size=2, length=16)
        options = {"new_tokens": 50, "budget": Budget(4), "eval_bytes": 500}
        helpers.run("tiny", corpus_file, folder, plan=plan, **options)

    run(tmp_path / "whole")
    forward, factors = ModelWithLoss.forward, iter([1] * 10 + [torch.nan])
    with monkeypatch.context() as patch:
        patch.setattr(
            ModelWithLoss,
            "forward",
            lambda self, input_ids, labels: {
                "loss": forward(self, input_ids, labels)["loss"]
                * (next(factors) if self.training else 1)
            },
        )
        with pytest.raises(VocabError, match="not finite"):
            run(out)
    monkeypatch.delattr(Fit, "step")
    run(out)
    assert but_the_card(out / "model") == but_the_card(tmp_path / "whole" / "model")

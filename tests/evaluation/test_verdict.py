"""The verdict, and the measures that it rests on, for results made by hand."""

import numpy as np
import pytest

import helpers
from helpers.evaluation import replies, speed
from helpers.evaluation.eval_set import compare
from helpers.evaluation.intervals import share_interval
from helpers.evaluation.languages import language_name, strays
from helpers.evaluation.table import table_rows
from helpers.evaluation.verdict import verdict

SAMPLE = {"prompt": "", "continuation": "", "ended": True, "invalid": False, "strayed": False}


def scores(factor=1.0, right=69, items=100, tokens=100, **faults):
    bits, answers = np.linspace(50, 150, 30) * factor, (np.arange(items) < right).astype(int)
    task = {"accuracy": answers.mean(), "interval": share_interval(answers), "right": answers}
    return {
        "language": "English", "tokens": tokens, "bytes_per_token": 1000 / tokens, "task": task,
        "bits": bits, "bits_per_byte": bits.sum() / 1000, "bits_per_byte_interval": None,
        "samples": [SAMPLE | faults] * 3 + [SAMPLE] * 5,
        "texts": 30, "bytes": 1000, "sampled": False,
    }  # fmt: skip


def judge(target, original=None, passes=1):
    before, after = (
        {"target": t, "original": o}
        for t, o in ((scores(), scores()), (target, original or scores()))
    )
    stage = {"replay": 0, "validation": []}
    training = {"stages": [stage], "trained_tokens": passes * 1000, "corpus_tokens": 1000}
    return verdict(before, after, compare(before, after), training)


def test_a_success():
    found = judge(scores(0.9, tokens=50), scores(1.01))
    assert found.outcome == "better" and "WORSE" not in str(found)
    assert "fell 10.0%" in str(found) and "compression ratio is 2.00" in str(found)


def test_a_win_on_short_passages_must_be_confirmed_on_long_ones():
    whole = scores(0.9, tokens=50)
    short, long = (whole | {"sampled": True, "bytes": size} for size in (6000, 60_000))
    asks = ["short passages" in judge(each).next_step for each in (whole, short, long)]
    assert asks == [False, True, False]


@pytest.mark.parametrize(
    ("original", "opening"),
    [
        (scores(3.4), "WORSE at the original language (English): bits per byte rose 240.0%"),
        (scores(right=40), "WORSE at the original language (English): task accuracy fell from 69%"),
        (scores(strayed=True), "Of 8 replies in the original language (English), 3 stray"),
        (scores(ended=False), "Of 8 replies in the original language (English), 3 do not end"),
    ],
)
def test_bad_news_comes_first_and_is_never_called_kept(original, opening):
    found = judge(scores(0.8), original)
    assert (
        found.outcome == "worse"
        and opening in found.points[0].sentence
        and "kept" not in str(found)
    )
    assert "--replay" in found.next_step


def test_an_interval_that_allows_forgetting_is_not_called_kept():
    found = judge(scores(0.8), scores(1.01 + 0.2 * (-1) ** np.arange(30)))
    assert found.outcome == "unclear" and str(found).startswith(
        "It is not clear that the model has kept"
    )


def test_the_next_step_fits_the_cause():
    assert "Raise --steps" in judge(scores(1.2)).next_step
    assert "too little text" in judge(scores(1.2), passes=4).next_step


def test_the_table_says_which_changes_are_noise():
    before, after = {"target": scores()}, {"target": scores(0.9, right=70, tokens=50)}
    rows = table_rows({"base": before, "new": after}, compare(before, after, (0.9, (0.8, 1.0))))
    changes = {row[0].removeprefix("target: "): row[-1] for row in rows}
    assert changes["bits per byte"] == "-10.0% (-10.0% to -10.0%)"
    assert changes["task accuracy"].endswith("may be noise")
    assert changes["generation speed"] == "x1.80 (1.60 to 2.00)"


def test_a_perfect_score_on_a_few_items_has_wilsons_interval():
    assert share_interval(np.ones(5)) == pytest.approx((0.5655, 1), abs=1e-4)
    assert share_interval(np.arange(100) < 69) == pytest.approx((0.5938, 0.7722), abs=1e-4)


def test_the_speed_ratio_survives_a_machine_that_slows_down(monkeypatch):
    now = [0.0]

    def generate(cost, *_, **__):
        now[0] += cost * (3 if now[0] > 0.2 else 1)

    monkeypatch.setattr(speed, "_SECONDS", 3)
    monkeypatch.setattr(speed, "generate_ids", generate)
    monkeypatch.setattr(speed, "perf_counter", lambda: now[0])
    assert speed.relative_token_rate(0.010, 0.0125)[0] == pytest.approx(0.8)


def test_languages_and_straying():
    texts = [
        "今天天气很好",
        "今日はいい天気です",
        "สวัสดีครับ",
        "This is the day",
        "Das ist ein Tag",
        "مرحبا",
    ]
    assert list(map(language_name, texts)) == [
        "Chinese",
        "Japanese",
        "Thai",
        "English",
        "Latin-script text",
        "Arabic-script text",
    ]
    assert strays("It is ก fine", "How", "LATIN") and not strays("A café", "How", "LATIN")
    assert strays("only English", "今", "CJK") and not strays("我用 Python 写程序", "今", "CJK")


def test_a_chat_model_replies_through_its_template(english, monkeypatch):
    model, tokenizer = helpers.load_model("tiny"), helpers.load_tokenizer("tiny")
    tokenizer.chat_template = "[{{ messages[0].content }}]{{ 'Reply:' if add_generation_prompt }}"
    model.generation_config.eos_token_id, asked = [2041, 2043], []
    half, whole = tokenizer.encode("天", add_special_tokens=False)[:1], tokenizer.encode("天")[1:]

    def generate(model, ends, prompts, *_, **__):
        asked.extend(tokenizer.batch_decode(prompts))
        return [[*half, 2043], half, [*whole, 2041]] + [[2041]] * 5

    monkeypatch.setattr("helpers.model.generation.generate_ids", generate)
    samples, _ = replies.replies(model, tokenizer, english)
    assert asked[0] == "[What is the capital of Japan?]Reply:"
    flags = [(each["ended"], each["invalid"], each["strayed"]) for each in samples[:3]]
    assert flags == [(True, True, False), (False, False, False), (True, False, True)]


@pytest.mark.parametrize(
    ("factor", "outcome", "words"),
    [(0.8, "unclear", "loses to the control"), (1.0, "better", "beats the control")],
)
def test_beating_the_base_is_not_enough_if_the_control_does_better(factor, outcome, words):
    before, after = {"target": scores()}, {"target": scores(0.9)}
    control = {"change": compare({"target": scores(factor)}, after)}
    found = verdict(before, after, compare(before, after), control=control)
    assert found.outcome == outcome and words in str(found)
    assert ("folder 'control'" in found.next_step) == (outcome == "unclear")

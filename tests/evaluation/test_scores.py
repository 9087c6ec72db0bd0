import json
import math

import numpy as np
import pytest
import torch
from architectures import ARCHITECTURES, build

import helpers
from helpers import EvalSet, VocabError
from helpers.evaluation.bits_per_byte import text_bits
from helpers.evaluation.intervals import interval
from helpers.evaluation.tasks import Item, continuation_task, read_task, score_items


@pytest.fixture(scope="module")
def tiny():
    return helpers.load_model("tiny"), helpers.load_tokenizer("tiny")


@pytest.mark.parametrize("name", ["tiny", *ARCHITECTURES])
def test_bits_match_transformers_own_loss_whatever_the_padding(tiny, name):
    model, tokenizer = tiny if name == "tiny" else (build(name), tiny[1])
    texts = ["a", "今天天气怎么样？", "The state of the Union is strong."]
    for text, bits in zip(texts, text_bits(model, tokenizer, texts), strict=True):
        ids = torch.tensor([tokenizer.encode(text)])
        nats = model(ids, labels=ids).loss.item() * (ids.shape[1] - 1)
        assert bits == pytest.approx(nats / math.log(2), rel=1e-4)


@pytest.mark.parametrize("length", [1, 126, 127, 128, 222, 223, 1000])
def test_every_token_of_a_long_text_is_scored_once(tiny, length):
    uniform = helpers.load_model("tiny")
    uniform.lm_head.weight.data.zero_()  # 11 bits a token, and each byte here is a token
    assert helpers.bits_per_byte(uniform, tiny[1], "\x01" * length) == pytest.approx(11, rel=1e-5)


def test_a_tokenizer_too_large_for_the_model(tiny, growth):
    with pytest.raises(VocabError, match="beyond the model's 2048 embeddings"):
        helpers.bits_per_byte(tiny[0], growth.tokenizer, "的")


def test_counts_by_hand(tiny):
    count = helpers.count_tokens(tiny[1], " the 天")
    assert (count.tokens, count.bytes, count.characters, count.fertility) == (5, 8, 6, 2.5)


def test_the_interval_matches_the_normal_approximation():
    coins = np.tile([0.0, 1.0], 200)
    assert interval(coins, np.ones(400)) == pytest.approx((0.451, 0.549), abs=0.006)
    assert interval(coins[:1], np.ones(1)) is None


def test_task_files(tmp_path):
    records = [
        {"context": "I am", "choices": ["here", " there"], "answer": 1},
        {
            "premise": "地湿了。",
            "choice1": "下雨了。",
            "choice2": "天晴。",
            "Question": "Cause",
            "label": 0.0,
        },
        {"question": "Who?", "choices": ["He", "It"], "answer": 0},
        {"good": "He is.", "bad": "He are."},
    ]
    path = tmp_path / "task.jsonl"
    path.write_bytes("\r\n\r\n".join(map(json.dumps, records)).encode("utf-8-sig"))
    assert read_task(path) == [
        Item(("I am here", "I am there"), 1),
        Item(("下雨了。地湿了。", "天晴。地湿了。"), 0),
        Item(("Who? He", "Who? It"), 0),
        Item(("He is.", "He are."), 0),
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"choices": ["a", "b"], "answer": 2}', "answer is 2, not a number from 0 to 1"),
        ('{"choices": ["a", "b"], "answer": "1"}', "answer is '1'"),
        ('{"options": ["a", "b"], "answer": 0}', "has no 'choices'"),
        ('{"choices": "ab", "answer": 0}', "not a list"),
        ('{"choices": ["a"], "answer": 0}', "two or more"),
        ('{"premise": "a", "question": "why"}', "neither 'cause' nor 'effect'"),
        ('{"stem": "Who is it?", "choices": ["a", "b"], "answer": 0}', "text in 'stem'"),
        ("[]", "not one record"),
        ("{", "Expecting"),
    ],
)
def test_bad_task_lines(tmp_path, line, cause):
    (tmp_path / "task.jsonl").write_text(line)
    with pytest.raises(VocabError, match=f"line 1 is not an item.*{cause}"):
        read_task(tmp_path / "task.jsonl")


def test_answers_and_ties(tiny):
    pair = ("the United States", "the United Stqtes")
    assert score_items(*tiny, [Item(pair, 0), Item(pair, 1), Item(("a", "a"), 0)]).tolist() == [
        1,
        0,
        0,
    ]


def test_skipping_what_choices_share_changes_no_answer(tiny, english):
    items = continuation_task(english, limit=40)
    bits = text_bits(*tiny, [text for item in items for text in item.texts]).reshape(-1, 2)
    assert score_items(*tiny, items).tolist() == (bits[:, 0] < bits[:, 1]).tolist()
    long = [Item((english[0] * 3 + " the United" + a, english[0] * 3 + " the United" + b), 0)
            for a, b in ((" States", " Stqtes"), (" Stqtes", " States"))]  # fmt: skip
    assert score_items(*tiny, long).tolist() == [1, 0]


def test_a_models_own_generation_settings_change_no_sample(tiny):
    model = helpers.load_model("tiny")
    model.generation_config.update(min_p=0.9, no_repeat_ngram_size=1, num_beams=2)
    assert helpers.generate(model, tiny[1], "The") == helpers.generate(*tiny, "The")
    assert model.generation_config.num_beams == 2


def test_the_built_task_needs_context_to_solve(tiny, english):
    items = continuation_task(english)
    assert len(items) == 200
    assert score_items(*tiny, items).mean() > 0.58
    blind = [Item(tuple(text[-24:] for text in item.texts), 0) for item in items]
    assert score_items(*tiny, blind).mean() == 0.5


def test_an_eval_set_keeps_documents_whole_unless_they_do_not_fit(english):
    document = "".join(english)
    assert EvalSet.of([document], 10**6).texts == [document]
    sampled = EvalSet.of([document], 5000)
    assert sampled.sampled and 4700 < len("".join(sampled.texts).encode()) <= 5000


@pytest.mark.parametrize(
    ("max_bytes", "chars"), [(400, 100), (2500, 200), (20_000, 1000), (100_000, 1000)]
)
def test_run_and_evaluate_score_passages_of_one_length_by_default(max_bytes, chars):
    """Short passages flatter an expanded model, so only a small sample may have them."""
    texts = EvalSet.of(["字" * 100_000], max_bytes).texts
    assert set(map(len, texts)) == {chars}

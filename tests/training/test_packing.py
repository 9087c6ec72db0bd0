import json

import pyarrow
import pyarrow.parquet
import pytest

import helpers
from helpers import Corpus, Plan, VocabError
from helpers.tokens.encoding import chat_opening

BOS, EOS, TOOL = 2040, 2041, 2048
TURNS = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "<tool>now", "id": 1}]
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}{{ '#' if 'id' in m }}: {{ m.content }}"
    "{{ eos_token }}\n{% endfor %}"
)


@pytest.fixture
def tokenizer():
    return helpers.grow_tokenizer("tiny", words=["<tool>"]).tokenizer


def special(tokenizer, *documents):
    return [id_ for id_ in helpers.pack(tokenizer, documents).tolist() if id_ >= BOS]


def test_a_document_is_framed_once(tokenizer):
    assert special(tokenizer, "a", "<|begin_of_text|>b<|end_of_text|>") == [BOS, EOS] * 2


def test_a_marker_is_a_token_but_a_quoted_end_is_text(tokenizer):
    assert special(tokenizer, "a<tool>b", "a<|end_of_text|>b") == [BOS, TOOL, EOS, BOS, EOS]
    assert helpers.count_tokens(tokenizer, "<tool>").tokens == 1


@pytest.mark.parametrize("form", ["rendered.jsonl", "turns.jsonl", "turns.parquet"])
def test_a_chat_is_trained_as_transformers_will_present_it(tokenizer, tmp_path, form):
    tokenizer.chat_template = TEMPLATE
    text, path = tokenizer.apply_chat_template(TURNS, tokenize=False), tmp_path / form
    if form == "turns.parquet":
        pyarrow.parquet.write_table(pyarrow.table({"messages": [TURNS]}), path)
    else:
        path.write_text(json.dumps({"text": text} if "rendered" in form else {"messages": TURNS}))
    ids = helpers.pack(tokenizer, Corpus(path).documents()).tolist()
    assert ids == tokenizer.apply_chat_template(TURNS)["input_ids"]
    assert [id_ for id_ in ids if id_ >= BOS] == [BOS, EOS, TOOL, EOS]


def test_a_chat_with_no_template_or_one_that_refuses_it(tokenizer, tmp_path):
    (path := tmp_path / "a.jsonl").write_text(json.dumps({"messages": TURNS}))
    ids = helpers.pack(tokenizer, Corpus(path).documents())
    assert tokenizer.decode(ids[1:-1]) == "Hi\n<tool>now"
    tokenizer.chat_template = "{{ raise_exception('no users') }}"
    assert chat_opening(tokenizer) == []  # so plain text can still be trained
    with pytest.raises(VocabError, match=r"refuses.*no users"):
        helpers.pack(tokenizer, Corpus(path).documents())


def test_a_short_plan_tokenises_only_part_of_a_large_corpus(corpus_file, tmp_path, monkeypatch):
    def packed(name):
        plan = Plan(steps=1, replay_share=0, batch_size=1, length=8)
        return helpers.train_checkpoint("tiny", corpus_file, tmp_path / name, plan=plan)

    whole = packed("whole")["corpus_tokens"]
    monkeypatch.setattr("helpers.training.job.MAX_BYTES", corpus_file.stat().st_size // 5)
    assert packed("part")["corpus_tokens"] == pytest.approx(whole / 5, rel=0.1)

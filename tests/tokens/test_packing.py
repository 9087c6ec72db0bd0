import json
import math
import shutil

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import torch
from support import TINY
from tokenizers import processors

import helpers
from helpers import Corpus, Plan, VocabError
from helpers.data.conversations import Conversation
from helpers.tokens.encoding import chat_prefix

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


def test_a_special_token_is_a_token_but_a_quoted_end_is_text(tokenizer):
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


@pytest.mark.parametrize("max_chars", [1000, 30])
@pytest.mark.parametrize("content", ["m.content", "m.content | trim", "m.content | tojson"])
def test_only_what_the_assistant_did_not_say_is_masked(tokenizer, content, max_chars, monkeypatch):
    monkeypatch.setattr("helpers.tokens.packing.MAX_DOCUMENT_CHARS", max_chars)
    tokenizer.chat_template = TEMPLATE.replace(" {{ m.content }}", "\n{{ " + content + " }}")
    said = {"system": "user", "user": "你好\n", "assistant": "Hello", "tool": "42"}
    turns = [{"role": role, "content": text} for role, text in said.items()]
    documents = ["Plain.", Conversation.of(turns, ""), Conversation.of(turns[:2], "")]
    ids = helpers.pack(tokenizer, documents, mask_prompts=True)
    assert np.maximum(ids, ~ids).tolist() == helpers.pack(tokenizer, documents).tolist()
    assert tokenizer.decode(~ids[ids < 0]) == "user你好42"


def test_a_template_that_the_marks_would_change_masks_nothing(tokenizer):
    tokenizer.chat_template = "{% for m in messages %}{{ m.content | length }}{% endfor %}"
    assert helpers.pack(tokenizer, [Conversation.of(TURNS, "")], mask_prompts=True).min() >= 0


def test_training_learns_the_replies_and_not_the_requests(tmp_path):
    model = shutil.copytree(TINY, tmp_path / "chat")
    (model / "chat_template.jinja").write_text(TEMPLATE)
    request, reply = "zebra quartz jinx", "vexing fjord waltz"
    turns = [[("user", f"{n} {request}"), ("assistant", reply)] for n in range(60)]
    records = [{"messages": [{"role": r, "content": c} for r, c in each]} for each in turns]
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    plan = Plan(["everything:body_lr=1e-3"], 30, 0, batch_size=4, length=64, keep_last=True)
    helpers.train_checkpoint(model, path, tmp_path / "out", plan=plan)
    trained, tokenizer = helpers.load_model(tmp_path / "out"), helpers.load_tokenizer(model)
    ids = tokenizer.apply_chat_template(records[7]["messages"])["input_ids"]
    guesses = trained(torch.tensor([ids])).logits[0].argmax(-1)
    recited = tokenizer.decode(
        [id_ for id_, guess in zip(ids[1:], guesses, strict=False) if id_ == guess]
    )
    assert reply in recited and "quartz" not in recited


def test_a_chat_with_no_template_or_one_that_refuses_it(tokenizer, tmp_path):
    (path := tmp_path / "a.jsonl").write_text(json.dumps({"messages": TURNS}))
    ids = helpers.pack(tokenizer, Corpus(path).documents())
    assert tokenizer.decode(ids[1:-1]) == "Hi\n<tool>now"
    tokenizer.chat_template = "{{ raise_exception('no users') }}"
    assert chat_prefix(tokenizer) == []  # so plain text can still be trained
    with pytest.raises(VocabError, match=r"refuses.*no users"):
        helpers.pack(tokenizer, Corpus(path).documents())


def test_a_short_plan_tokenizes_only_part_of_a_large_corpus(corpus_file, tmp_path, monkeypatch):
    def packed(name):
        plan = Plan(steps=1, replay_share=0, batch_size=1, length=8)
        return helpers.train_checkpoint("tiny", corpus_file, tmp_path / name, plan=plan)

    whole = packed("whole")["corpus_tokens"]
    monkeypatch.setattr(
        "helpers.steps.training_setup.MAX_CORPUS_BYTES", corpus_file.stat().st_size // 5
    )
    assert packed("part")["corpus_tokens"] == pytest.approx(whole / 5, rel=0.1)


def test_a_very_long_document_is_tokenized_in_passages_but_framed_once(tokenizer, monkeypatch):
    document = "We the people of the United States.\n" * 40
    monkeypatch.setattr("helpers.tokens.packing.MAX_DOCUMENT_CHARS", 100)
    ids = helpers.pack(tokenizer, [document, "Next."]).tolist()
    assert ids == [*tokenizer.encode(document), EOS, *tokenizer.encode("Next."), EOS]


def test_a_prefix_of_several_tokens_opens_every_document(tokenizer):
    """GLM-4 puts `[gMASK]<sop>` before a text, and names no BOS."""
    names, tokenizer.bos_token = ["<tool>", "<|reserved_special_token_0|>"], None
    prefix = tokenizer.convert_tokens_to_ids(names)
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        [*names, "$A"], special_tokens=list(zip(names, prefix, strict=True))
    )
    assert special(tokenizer, "a", "".join(names) + "b") == [*prefix, EOS] * 2
    model = helpers.expand_model(
        helpers.load_model("tiny"), helpers.Layout.between("tiny", tokenizer)
    )
    ids = torch.tensor([tokenizer.encode("We the people")])
    nats = torch.nn.functional.cross_entropy(
        model(ids).logits[0, 1:-1], ids[0, 2:], reduction="sum"
    )
    assert helpers.bits_per_byte(model, tokenizer, "We the people") == pytest.approx(
        nats.item() / math.log(2) / 13, rel=1e-4
    )


def test_a_template_gets_the_tools_and_a_date_that_never_changes(tokenizer, tmp_path):
    tokenizer.chat_template = "{{ strftime_now('%Y-%m-%d') }} {{ tools[0].name }}"
    records = [
        {"messages": TURNS, "tools": [{"name": "add"}]},
        {"messages": TURNS, "tools": '[{"name": "add"}]'},
    ]
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records[:1]), tmp_path / "b.parquet")
    ids = helpers.pack(tokenizer, Corpus([path, tmp_path / "b.parquet"]).documents())
    assert tokenizer.decode(ids, skip_special_tokens=True) == "2025-01-01 add" * 3

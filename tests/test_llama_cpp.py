"""Exported files in llama.cpp itself: `make test-real`, which finds or installs it."""

import json
import subprocess
import time
import unicodedata
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, Request, build_opener

import pytest
import torch
from gguf_models import FAMILIES, expanded_model
from support import edit_json, free_port, load
from transformers import AutoTokenizer

import helpers
from helpers.course import llama_cpp
from helpers.course.texts import python_source

pytestmark = [pytest.mark.real, pytest.mark.filterwarnings("ignore:.*llama.cpp")]
THAI = "ภาษาไทยเป็นภาษาที่มีระดับเสียงของคำแน่นอน เรียกว่าวรรณยุกต์ "
DIGITS = "In 2027,  12345 people paid $3.50 (or ¥1,000) for ½ of ２０ items.\n\n\t 007   1"
MARKERS = "<|im_start|>user\n你好<think>hm</think> and <|done|>\n<|done|> x"


@contextmanager
def serve(file):
    """A function that posts to a llama-server on this machine."""
    port = free_port()
    opener = build_opener(ProxyHandler({}))

    def post(path, **body):
        request = Request(f"http://127.0.0.1:{port}/{path}", json.dumps(body).encode())
        request.add_header("Content-Type", "application/json")
        return json.load(opener.open(request))

    options = (
        f"--host 127.0.0.1 --port {port} --offline -c 256 -np 1 -t 1 -ctk f32 -ctv f32 -fa off"
    )
    command = ["llama-server", "--model", file, *options.split()]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(OSError):
                    post("tokenize", content="ready")
                    break
                time.sleep(0.1)
            yield post
        finally:
            server.kill()


def assert_same_ids(post, tokenizer, texts):
    for text in texts:
        theirs = post("tokenize", content=text, add_special=True)["tokens"]
        assert theirs == tokenizer(text).input_ids, text


def assert_same_greedy_output(post, folder, ids):
    # The server refuses to return invalid UTF-8, which a random model would generate.
    tokens = helpers.Vocabulary.of(folder).tokens
    banned = [
        id_ for id_, token in enumerate(tokens) if "\\x" in str(token) or token.kind != "text"
    ]
    ours = load(folder).generate(
        torch.tensor([ids]),
        max_new_tokens=12,
        suppress_tokens=banned,
        output_logits=True,
        return_dict_in_generate=True,
    )
    options = {"n_probs": 1, "temperature": 0, "logit_bias": [[id_, False] for id_ in banned]}
    steps = post("completion", prompt=ids, n_predict=12, **options)["completion_probabilities"]
    assert [step["id"] for step in steps] == ours.sequences[0, len(ids) :].tolist()
    for step, logits in zip(steps, ours.logits, strict=True):
        expected = logits[0].log_softmax(-1)[step["id"]].item()
        assert step["logprob"] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("family", FAMILIES)
def test_llama_cpp_runs_the_same_model(family, chinese, english, tmp_path, out):
    folder = expanded_model(family, tmp_path, english, [*chinese, THAI * 99], keep_marks=False)
    tokenizer, file = AutoTokenizer.from_pretrained(folder), helpers.export_gguf(folder, out)
    held_out = helpers.sample(helpers.Corpus("zh").held_out(), 20_000)
    texts = [*held_out, *english[:40], *python_source()[:5], THAI, DIGITS]
    if family == "mistral":  # the export warns of a leading space, and of one after a marker
        texts = [*map(str.lstrip, texts), "你好<think><|done|>"]
    else:
        texts = [unicodedata.normalize("NFC", text) for text in (*texts, MARKERS)]
    with serve(file) as post:
        assert_same_ids(post, tokenizer, texts)
        assert_same_greedy_output(post, folder, tokenizer(english[0] + chinese[0]).input_ids[-90:])
    assert llama_cpp.token_ids(file, DIGITS) == tokenizer(DIGITS).input_ids


def test_qwen_can_keep_its_marks(english, tmp_path, out):
    folder = expanded_model("qwen3-real", tmp_path, english, [THAI * 99], keep_marks="all")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    assert len(tokenizer(THAI, add_special_tokens=False).input_ids) < 6
    with serve(helpers.export_gguf(folder, out)) as post:
        assert_same_ids(post, tokenizer, [THAI, DIGITS, MARKERS, "นี่ 🙂 हिन्दी में"])


def test_a_real_chat_model_stops_on_a_new_eos(chinese, english, tmp_path, out):
    """The new EOS takes over the old one's embedding, so the model ends its turns with it."""
    base, folder = "HuggingFaceTB/SmolLM2-135M-Instruct", tmp_path / "model"
    grown = helpers.grow_tokenizer(base, chinese, 500, words=["<|done|>"]).vocabulary
    helpers.expand_checkpoint(base, grown, folder)
    tokenizer, model = AutoTokenizer.from_pretrained(folder), load(folder)
    old, new = tokenizer.convert_tokens_to_ids(["<|im_end|>", "<|done|>"])
    rows = model.get_input_embeddings().weight.data
    rows[[new, old]] = rows[[old, new]]
    tokenizer.chat_template = tokenizer.chat_template.replace("<|im_end|>", "<|done|>")
    for each in (model, tokenizer):
        each.save_pretrained(folder)
    with edit_json(folder / "generation_config.json") as generation:
        generation["eos_token_id"] = [old, new]

    messages = [{"role": "user", "content": "What is the capital of France?"}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True).input_ids
    reply = load(folder).generate(torch.tensor([prompt]), max_new_tokens=60)[0, len(prompt) :]
    assert reply[-1] == new
    with serve(helpers.export_gguf(folder, out)) as post:
        assert_same_ids(post, tokenizer, [*chinese[:50], *english[:50], DIGITS, MARKERS])
        assert_same_greedy_output(post, folder, tokenizer(english[0]).input_ids[:40])
        (theirs,) = post("v1/chat/completions", messages=messages, temperature=0)["choices"]
    assert theirs["finish_reason"] == "stop"
    assert theirs["message"]["content"] == tokenizer.decode(reply[:-1])


@pytest.mark.parametrize("kind", ["BF16", "F16", "Q8_0", "Q5_0", "Q4_0"])
def test_every_type_runs(kind, expanded, english, out):
    ids = AutoTokenizer.from_pretrained(expanded)(english[0]).input_ids[:30]
    expected = load(expanded)(torch.tensor([ids])).logits[0, -1].log_softmax(-1)
    file = helpers.export_gguf(expanded, out, quantize=kind)
    with serve(file) as post:
        (step,) = post("completion", prompt=ids, n_predict=1, n_probs=1)["completion_probabilities"]
    (best,) = step["top_logprobs"]
    tolerance = 0.5 if kind in ("Q5_0", "Q4_0") else 0.05
    assert best["logprob"] == pytest.approx(expected[best["id"]].item(), abs=tolerance)
    assert llama_cpp.tokens_per_second(file, tokens=4, repeats=1, threads=1) > 0

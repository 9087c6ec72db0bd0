import json
import os

import pytest
import torch
from safetensors.torch import save_file
from support import contents, edit_json, load, small_model, tensors
from transformers import AutoTokenizer

import helpers
from helpers import VocabError
from helpers.checkpoint.mistral import mistral_tokenizer_file
from helpers.course.real_tokenizers import mistral_tokenizer
from helpers.course.shapes import narrow_model, save_native

PTH = "consolidated.00.pth"
MOVED = [0, 1, 2, *range(771, 32768)]


@pytest.fixture
def native(tmp_path):
    folder = tmp_path / "old"
    save_native(narrow_model(mistral_tokenizer("v1"), 64), folder)
    with edit_json(folder / "params.json") as params:
        params |= {"lora": None, "moe": None, "unknown": [1]}
    return folder


@pytest.mark.parametrize("file", [PTH, "consolidated.safetensors"])
def test_the_native_formats(native, out, file):
    before = torch.load(native / PTH)
    if file != PTH:
        (native / PTH).unlink()
        save_file(before, native / file)
    helpers.extend_mistral(native, out)
    assert set(os.listdir(out)) == {
        file,
        "README.md",
        "params.json",
        "tokenizer.model.v3",
        "expansion.json",
    }
    after = torch.load(out / PTH) if file == PTH else tensors(out)
    assert after.keys() == before.keys()
    for name, tensor in before.items():
        grown = name in ("tok_embeddings.weight", "output.weight")
        assert torch.equal(after[name][MOVED] if grown else after[name], tensor)
        assert not grown or after[name][3:771].float().std() == pytest.approx(1 / 8, rel=0.02)
    params = json.loads((out / "params.json").read_bytes())
    assert (params["vocab_size"], params["sliding_window"], params["unknown"]) == (32768, 4096, [1])
    assert not {"lora", "moe"} & params.keys()
    assert (out / "tokenizer.model.v3").read_bytes() == mistral_tokenizer_file("v3").read_bytes()
    (native / "tokenizer.model").write_bytes(mistral_tokenizer_file("v1").read_bytes())
    assert not [each for each in helpers.audit(out, native) if each.level == "fault"]


def test_it_is_seeded(native, tmp_path):
    for name in "ab":
        helpers.extend_mistral(native, tmp_path / name, seed=3)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_the_hugging_face_format(tmp_path, out):
    source, ids = tmp_path / "old", {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": None}
    small_model("mistral", vocab_size=32000, **ids).save_pretrained(source)
    mistral_tokenizer("v1").save_pretrained(source)
    helpers.extend_mistral(source, out, init="mean_of_pieces")
    old, new = (
        load(folder)(**AutoTokenizer.from_pretrained(folder)("Hello 世界", return_tensors="pt"))
        for folder in (source, out)
    )
    torch.testing.assert_close(new.logits[..., MOVED], old.logits)
    assert AutoTokenizer.from_pretrained(out).encode("[INST]") == [1, 3]
    assert not [each for each in helpers.audit(out, source) if each.level == "fault"]


@pytest.mark.parametrize(
    "message", ["only 32000", "differ in dtype", "implies that", "not Mistral's v3"]
)
def test_the_scripts_checks(native, out, message):
    state, options = torch.load(native / PTH), {}
    if message == "only 32000":
        with edit_json(native / "params.json") as params:
            params["vocab_size"] = 32768
    elif message == "differ in dtype":
        state["output.weight"] = state["output.weight"].float()
    elif message == "implies that":
        state["output.weight"] = state["output.weight"][:, :8]
    else:
        options["tokenizer"] = mistral_tokenizer_file("v1")
    torch.save(state, native / PTH)
    with pytest.raises(VocabError, match=message):
        helpers.extend_mistral(native, out, **options)
    assert not out.exists()

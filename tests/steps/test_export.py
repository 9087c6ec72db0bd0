"""`vocabx export`, read back by transformers and gguf. test_llama_cpp.py runs the real program."""

import shutil

import gguf
import numpy as np
import pytest
import torch
from gguf_models import CHATML, LLAMA3_ROPE, expanded_model
from support import EMBED, HEAD, contents, edit_json, edit_tensors, load, tensors
from transformers import AutoModelForCausalLM, AutoTokenizer

import helpers
from helpers import VocabError
from helpers.checkpoint.gguf import weights
from helpers.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:.*llama.cpp")


@pytest.fixture
def source(expanded, tmp_path):
    return shutil.copytree(expanded, tmp_path / "model")


def read(file):
    reader = gguf.GGUFReader(file)
    fields = {name: field.contents() for name, field in reader.fields.items()}
    return fields, {tensor.name: tensor for tensor in reader.tensors}


@pytest.mark.parametrize("family", ["llama", "gpt2-split", "mistral", "qwen2", "qwen3"])
def test_transformers_loads_the_same_model(family, chinese, english, tmp_path, out, monkeypatch):
    monkeypatch.setattr(weights, "_BLOCK_VALUES", 3000)  # so that every matrix has several blocks
    folder = expanded_model(family, tmp_path, english, chinese[:200])
    before, file = contents(folder), helpers.export_gguf(folder, out)
    assert contents(folder) == before
    tokenizer, (fields, stored) = AutoTokenizer.from_pretrained(folder), read(file)
    ids = torch.tensor([tokenizer(chinese[0] + english[0]).input_ids[:60]])
    model = AutoModelForCausalLM.from_pretrained(out, gguf_file=file.name, dtype=torch.float32)
    torch.testing.assert_close(model(ids).logits, load(folder)(ids).logits)
    assert ("output.weight" in stored) == (HEAD in tensors(folder))

    tokens, types = fields["tokenizer.ggml.tokens"], fields["tokenizer.ggml.token_type"]
    assert tokens[: len(tokenizer)] == tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    assert types[len(tokenizer) :] == [gguf.TokenType.UNUSED] * (len(tokens) - len(tokenizer))
    assert types[tokens.index("<|done|>")] == gguf.TokenType.CONTROL
    assert types[tokens.index("<think>")] == gguf.TokenType.USER_DEFINED
    assert tokens[fields["tokenizer.ggml.eot_token_id"]] == "<|done|>"
    assert fields["tokenizer.chat_template"] == CHATML
    names = {"llama": "llama-bpe", "gpt2-split": "gpt-2", "mistral": None}
    assert fields.get("tokenizer.ggml.pre") == names.get(family, "qwen2")


def test_llama3s_rope_scaling_slows_only_long_wavelengths(source, out):
    with edit_json(source / "config.json") as config:
        config["rope_parameters"] = LLAMA3_ROPE
    factors = read(helpers.export_gguf(source, out))[1]["rope_freqs.weight"].data
    wavelengths = 2 * np.pi * 500 ** (np.arange(16) / 16)
    assert np.allclose(factors[wavelengths < 32 / 4], 1) and np.allclose(
        factors[wavelengths > 32], 8
    )
    assert all(1 < each < 8 for each in factors[(wavelengths > 8) & (wavelengths < 32)])


@pytest.mark.parametrize(
    ("kind", "error"), [(None, 0), ("f16", 1e-4), ("q8_0", 0.01), ("Q4_0", 0.12)]
)
def test_types(kind, error, expanded, out):
    assert (
        main(
            ["export", f"--model={expanded}", f"--out={out}", *[f"--quantize={kind}"] * bool(kind)]
        )
        == 0
    )
    (file,) = out.glob(f"*-{(kind or 'bf16').upper()}.gguf")
    stored, original = read(file)[1], tensors(expanded)
    for name, theirs, most in (
        ("blk.3.ffn_down.weight", "model.layers.3.mlp.down_proj.weight", error),
        ("token_embd.weight", EMBED, min(error, 0.01)),
        ("output_norm.weight", "model.norm.weight", 0),
    ):
        values = gguf.dequantize(stored[name].data, stored[name].tensor_type)
        expected = original[theirs].float().numpy()
        assert np.linalg.norm(values - expected) <= most * np.linalg.norm(expected)
    assert stored["blk.3.ffn_down.weight"].tensor_type.name == (kind or "bf16").upper()


def test_a_sliding_window_limits_the_context(source, out):
    with edit_json(source / "config.json") as config:
        config |= {"model_type": "mistral", "sliding_window": 64}
    assert read(helpers.export_gguf(source, out))[0]["llama.context_length"] == 64


def test_the_modelfile_copies_the_chat_format(source, out):
    (source / "chat_template.jinja").write_text(
        '{{ bos_token }}{% for m in messages %}{{ m.role }} says """{{ m.content }}\n{% endfor %}'
        "{% if add_generation_prompt %}{{ '{{' }}{% endif %}"
    )
    file = helpers.export_gguf(source, out)
    text = (out / "Modelfile").read_text(encoding="utf-8")
    assert text.startswith(f"FROM ./{file.name}\n") and text.count('"""') == 2
    assert r'{{ "system says \"\"\"" }}{{ .System }}{{ "\nuser says \"\"\"" }}' in text
    assert r'{{ if $last }}{{ "\n{{" }}' in text and "begin_of_text" not in text
    assert text.endswith('PARAMETER stop "<|end_of_text|>"\n')


def test_a_template_that_cannot_be_copied_is_named(source, out):
    (source / "chat_template.jinja").write_text("{{ messages[-1].content }}")
    with pytest.warns(UserWarning, match="give the Modelfile a TEMPLATE"):
        helpers.export_gguf(source, out)
    assert "TEMPLATE" not in (out / "Modelfile").read_text(encoding="utf-8")


@pytest.mark.parametrize(("family", "note"), [("qwen2", "NFC"), ("mistral", "adds a space")])
def test_prompts_that_get_other_ids_are_named(family, note, chinese, english, tmp_path, out):
    folder = expanded_model(family, tmp_path, english, chinese[:200])
    with pytest.warns(UserWarning, match=note):
        helpers.export_gguf(folder, out)
    assert note in (out / "README.md").read_text(encoding="utf-8")


def test_kept_marks_are_refused_with_the_remedy(tmp_path, out):
    grown = helpers.grow_tokenizer("tiny", ["ที่นี่มีน้ำ " * 50], 10, keep_marks=True).vocabulary
    helpers.expand_checkpoint("tiny", grown, tmp_path / "thai")
    with pytest.raises(VocabError, match=r"no pre-tokenizer that matches.*--keep-marks false"):
        helpers.export_gguf(tmp_path / "thai", out)
    assert not out.exists()


def split_digits_and_lose_a_merge(spec):
    split = spec["pre_tokenizer"]["pretokenizers"][0]["pattern"]
    split["Regex"] = split["Regex"].replace("{1,3}", "")  # Qwen's, which has no ignore_merges
    spec["model"]["merges"].pop()


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("config.json", {"model_type": "gemma2"}, "type is gemma2.*convert_hf_to_gguf"),
        ("config.json", {"hidden_act": "gelu"}, "activation is gelu"),
        ("config.json", {"quantization_config": {"bits": 4}}, "is quantized"),
        ("config.json", {"num_hidden_layers": 5}, r"has no layers\.4"),
        ("config.json", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}, "is dynamic"),
        ("generation_config.json", {"eos_token_id": [1, 2, 3]}, "4 stop tokens"),
        ("tokenizer.json", {"normalizer": {"type": "Lowercase"}}, "Lowercase normalizer"),
        ("tokenizer.json", lambda spec: spec["added_tokens"][-1].update(rstrip=True), "rstrip"),
        ("tokenizer.json", split_digits_and_lose_a_merge, "only ignore_merges produces"),
    ],
)
def test_what_would_run_differently_is_refused(file, change, message, source, out):
    with edit_json(source / file) as value:
        change(value) if callable(change) else value.update(change)
    with pytest.raises(VocabError, match=message) as error:
        helpers.export_gguf(source, out)
    assert "\n" not in str(error.value) and not out.exists()


def test_other_refusals_leave_nothing(source, out):
    with pytest.raises(VocabError, match="llama-quantize"):
        helpers.export_gguf(source, out, quantize="Q4_K_M")
    with edit_tensors(source) as state:
        state[EMBED][-1, 0] = 1e6
    with pytest.raises(VocabError, match="too large for F16"):
        helpers.export_gguf(source, out, quantize="F16")
    assert not out.exists()

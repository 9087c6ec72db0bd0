"""The README.md of every folder that holds a model."""

import shutil

import pytest
from huggingface_hub import ModelCard
from support import TINY

import helpers

BASE_CARD = """---
license: other
license_name: owls-1.0
language: [en]
base_model: owls/its-own-base
---
# Owl 7B scores 99 on everything
"""


@pytest.fixture
def base(tmp_path):
    """A folder as the Hub's cache has it."""
    folder = shutil.copytree(TINY, tmp_path / "models--owls--owl_7b/snapshots/0a1b")
    (folder / "README.md").write_bytes(b"\xef\xbb\xbf" + BASE_CARD.replace("\n", "\r\n").encode())
    (folder / "README_zh.md").write_text("99")
    (folder / "medical_terms.txt").write_text("private")
    (folder / "LICENSE.md").write_text("terms")
    return folder


def test_the_card_is_true_at_every_step(base, corpus_file, tmp_path, out):
    plan = helpers.Plan(steps=4, batch_size=2)
    options = {"new_tokens": 50, "init": "mean_of_pieces", "eval_bytes": 1000, "replay": "en"}
    report = helpers.run(base, corpus_file, out, plan=plan, **options)
    helpers.export_gguf(out / "model", tmp_path / "gguf")
    for folder in (out / "model", tmp_path / "gguf"):
        card = ModelCard.load(folder / "README.md")
        assert (card.data.base_model, card.data.license_name) == ("owls/owl_7b", "owls-1.0")
        assert card.data.language is None and "scores 99" not in card.text
        assert "2,048 to 2,098 tokens" in card.text and "full fine-tuning | " in card.text
        assert f"| {report['expanded']['target']['bits_per_byte']:.3f} |" in card.text
        assert str(tmp_path.parent) not in card.content
        assert not (folder / "medical_terms.txt").exists()
        assert (folder / "LICENSE.md").exists() and not (folder / "README_zh.md").exists()

    # Further training makes the scores out of date.
    helpers.train_checkpoint(out / "model", corpus_file, tmp_path / "more", plan=plan, replay="en")
    card = ModelCard.load(tmp_path / "more/README.md")
    assert card.data.base_model == "owls/owl_7b" and "Nothing was measured" in card.text


@pytest.mark.parametrize("header", [BASE_CARD, "---\n: [\n---\n", "---\n- a list\n---\n", "plain"])
def test_a_local_base_is_not_named(header, base, growth, tmp_path, out):
    local = base.rename(tmp_path / "private-name")
    (local / "README.md").write_text(header)
    helpers.expand_checkpoint(local, growth.vocabulary, out)
    card = ModelCard.load(out / "README.md")
    assert card.data.base_model is None and "private-name" not in card.content
    assert "has not been trained" in card.text and "AutoModelForCausalLM" in card.text


def test_names_stay_text(base, growth, tmp_path, out):
    local = base.rename(tmp_path / "local")
    name = "<b>x</b>\\n# {{ 7 * 7 }} [a](b)"
    (local / "README.md").write_text(f'---\ntags: [vocab-expansion]\nbase_model: "{name}"\n---\n')
    helpers.expand_checkpoint(local, growth.vocabulary, out)
    assert (
        r"from \<b\>x\</b\> \# {{ 7 \* 7 }} \[a\](b) with" in ModelCard.load(out / "README.md").text
    )

import errno
import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from support import (
    EMBED,
    HEAD,
    TINY,
    but_the_card,
    contents,
    edit_json,
    edit_tensors,
    load,
    move_specials_to_front,
    save,
    small_model,
    tensors,
)
from tokenizers import Tokenizer, models
from transformers import AutoTokenizer, GenerationConfig, PreTrainedTokenizerFast

import helpers
from helpers import VocabError
from helpers.checkpoint.record import Expansion

INDEX, SHARD = "model.safetensors.index.json", "model-00002-of-00003.safetensors"


@pytest.fixture
def source(tmp_path):
    return shutil.copytree(TINY, tmp_path / "source")


@pytest.fixture
def expand(source, growth, out):
    return lambda to=out, **options: helpers.expand_checkpoint(
        source, growth.vocabulary, to, **options
    )


def test_the_source_is_untouched_and_the_copy_independent(source, expand, out, layout):
    before = contents(source)
    expand()
    assert contents(source) == before
    assert all(file.stat().st_nlink == 1 and not file.is_symlink() for file in out.iterdir())
    size = json.loads((out / INDEX).read_bytes())["metadata"]["total_size"]
    assert size == sum(tensor.nbytes for tensor in tensors(out).values())
    assert Expansion.read(out) == Expansion(layout, "mean_of_pieces", 0)


def test_hard_links_on_request(source, expand, out):
    expand(hard_links=True)
    assert (out / SHARD).samefile(source / SHARD)
    assert load(out).config.vocab_size == 2348


def test_the_same_seed_gives_the_same_bytes(expand, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        expand(tmp_path / name, init="matched_normal", seed=seed)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert not torch.equal(tensors(tmp_path / "a")[HEAD], tensors(tmp_path / "c")[HEAD])


@pytest.mark.parametrize(
    ("options", "files"),
    [({"max_shard_size": "1GB"}, 1), ({"max_shard_size": "700KB"}, 5), ({"file_format": "bin"}, 1)],
)
def test_output_formats(expand, out, expanded, options, files):
    expand(**options)
    assert len([*out.glob("*.safetensors"), *out.glob("pytorch_model.bin")]) == files
    torch.testing.assert_close(load(out).state_dict(), load(expanded).state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("form", ["one file", "sharded"])
def test_pickled_sources(source, expand, out, expanded, form):
    state = tensors(source)
    state[HEAD] = state[HEAD].T.contiguous().T  # a pickle keeps strides
    for file in source.glob("model*"):
        file.unlink()
    homes = {name: f"pytorch_model-{len(name) % 2}.bin" for name in state}
    if form == "sharded":
        for file in set(homes.values()):
            torch.save({k: v for k, v in state.items() if homes[k] == file}, source / file)
        (source / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": homes}))
    else:
        torch.save(state, source / "pytorch_model.bin")
    expand()
    torch.testing.assert_close(tensors(out), tensors(expanded), rtol=0, atol=0)


def test_a_pickle_that_torch_cannot_load_safely_is_refused(source, expand):
    state = tensors(source)
    torch.save(state, source / "pytorch_model.bin", _use_new_zipfile_serialization=False)
    for file in source.glob("model*"):
        file.unlink()
    with pytest.raises(VocabError, match=r"from before PyTorch 1\.6"):
        expand()


def test_a_hub_snapshot_of_symbolic_links(source, growth, out, expanded, tmp_path, monkeypatch):
    (snapshot := tmp_path / "snapshot").mkdir()
    for file in source.iterdir():
        (snapshot / file.name).symlink_to(file)
    monkeypatch.setattr("helpers.files.hub.snapshot_download", lambda *_, **__: str(snapshot))
    helpers.expand_checkpoint("owner/model", growth.vocabulary, out)
    assert contents(out) == contents(expanded)
    assert not any(file.is_symlink() for file in out.iterdir())


def test_copying_without_the_kernels_help(expand, out, expanded, monkeypatch):
    monkeypatch.delattr(os, "copy_file_range", raising=False)
    expand()
    assert contents(out) == contents(expanded)


def test_companions_come_along_and_stale_files_do_not(source, expand, out):
    kept = {"LICENSE": "terms", "USE_POLICY.md": "rules", "chat_template.jinja": "{{ 'hi' }}"}
    stale = ["vocab.json", "merges.txt", "tekken.json", "consolidated.safetensors", "params.json"]
    for name, text in (kept | dict.fromkeys(stale, "{}")).items():
        (source / name).write_text(text)
    with edit_json(source / "generation_config.json") as config:
        config["temperature"] = 0.6
    expand()
    assert {name: (out / name).read_text() for name in kept} == kept
    assert not set(stale) & set(os.listdir(out))
    assert json.loads((out / "generation_config.json").read_bytes())["temperature"] == 0.6


def test_rows_and_ids_follow_tokens_that_moved(source, expanded, tmp_path, out):
    with edit_json(source / "generation_config.json") as config:
        config |= {"eos_token_id": [2041, 2043], "bad_words_ids": [[5, 6]], "top_k": 50}
        config |= {"do_sample": True}
    moved = move_specials_to_front(expanded, tmp_path / "moved")
    layout = helpers.expand_checkpoint(source, moved, out).layout
    old, new = load(source), load(out)
    before, after = (
        AutoTokenizer.from_pretrained(f)("We the people").input_ids for f in (source, out)
    )
    assert after == [0, *(id_ + 8 for id_ in before[1:])]
    logits = new(torch.tensor([after])).logits[..., list(layout.old_to_new)]
    torch.testing.assert_close(logits, old(torch.tensor([before])).logits)
    for model in (new, helpers.expand_model(old, layout)):
        settings = model.generation_config
        assert (model.config.bos_token_id, model.config.eos_token_id) == (0, 1)
        assert (settings.eos_token_id, settings.bad_words_ids) == ([1, 3], [[13, 14]])
    assert GenerationConfig.from_pretrained(out).top_k == 50
    assert not [each for each in helpers.audit(out, source) if each.level == "fault"]


def test_ids_left_to_a_configs_defaults_move_too(source, tmp_path, out):
    with edit_json(source / "config.json") as config:
        del config["eos_token_id"]  # a Llama's default is 2
    helpers.expand_checkpoint(source, move_specials_to_front(source, tmp_path / "moved"), out)
    assert load(out).config.eos_token_id == 10


def test_padding_rows_cannot_win(expand, out):
    expand(pad_to_multiple_of=128)
    logits = load(out)(torch.arange(0, 2000, 20)[None]).logits[0]
    assert logits.shape[1] == 2432
    assert (logits[:, 2348:].amax(1) < logits[:, :2040].amax(1)).all()
    assert logits.softmax(1)[:, 2348:].max() < 1 / 2040


def test_a_false_tie_does_not_destroy_the_head(source, expand, out, expanded):
    with edit_json(source / "config.json") as config:
        config["tie_word_embeddings"] = True
    expand()
    assert torch.equal(load(out).lm_head.weight, load(expanded).lm_head.weight)
    assert not load(out).config.tie_word_embeddings


def test_a_token_without_subwords_is_listed_and_gets_the_mean(tmp_path, out):
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer(models.BPE({"a": 0, "b": 1}, []))
    )
    ids = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"))
    source = save(small_model("llama", vocab_size=2, **ids), tmp_path / "old")
    tokenizer.save_pretrained(source)
    tokenizer.add_tokens(["中"])
    with pytest.warns(UserWarning, match=r"no subwords.*'中'"):
        helpers.expand_checkpoint(source, tokenizer, out)
    torch.testing.assert_close(tensors(out)[EMBED][2], tensors(source)[EMBED].mean(0))


class Payload:
    def __reduce__(self):
        return (print, ("unpickled",))


def damage(folder, how):
    if how == "truncated":
        os.truncate(folder / SHARD, 500_000)
    elif how == "is truncated or not":
        os.truncate(folder / SHARD, 3)
    elif how == "Git LFS pointer":
        (folder / SHARD).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    elif how == "which is missing":
        (folder / SHARD).unlink()
    elif how == "outside its folder":
        with edit_json(folder / INDEX) as index:
            index["weight_map"][HEAD] = f"../source/{SHARD}"
    elif how == "which the index promises":
        with edit_json(folder / INDEX) as index:
            index["weight_map"]["model.extra"] = SHARD
    elif how == "implies that":
        with edit_json(folder / "config.json") as config:
            config["vocab_size"] = 2100
    elif how == "not valid JSON":
        (folder / "config.json").write_text("{")
    elif how == "has no config.json":
        (folder / "config.json").unlink()
    elif how == "has no tokenizer.json":
        (folder / "tokenizer.json").unlink()
    elif how == "PEFT adapter":
        (folder / "adapter_config.json").write_text("{}")
    elif how == "not unpickled":
        (folder / INDEX).unlink()
        torch.save({HEAD: Payload()}, folder / "pytorch_model.bin")
    else:
        with edit_tensors(folder) as state:
            head = state.pop(HEAD)
            if how == "lm_head.weight is quantized":
                state[HEAD] = head.to(torch.int8)
            elif how == "quantized, so":
                state["lm_head.qweight"] = torch.zeros(16, 2048, dtype=torch.int32)
                with edit_json(folder / "config.json") as config:
                    config["quantization_config"] = {"quant_method": "gptq", "bits": 4}


@pytest.mark.parametrize(
    "how",
    [
        *("truncated", "is truncated or not", "Git LFS pointer", "which is missing"),
        *("outside its folder", "which the index promises", "implies that", "not valid JSON"),
        *("has no config.json", "has no tokenizer.json", "PEFT adapter", "not unpickled"),
        *("lm_head.weight is quantized", "quantized, so", "stores no LM head"),
    ],
)
def test_a_damaged_source_gets_one_line_and_nothing_is_written(source, expand, out, how, capsys):
    damage(source, how)
    with pytest.raises(VocabError, match=how) as caught:
        expand()
    assert "\n" not in str(caught.value)
    assert not out.exists()
    assert "unpickled" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_shards": 4}, "has 3 shards, not 4"),
        ({"init": "best"}, "no initializer 'best'"),
        ({"max_shard_size": "big"}, "not a shard size"),
        ({"pad_to_multiple_of": 10**12}, "1 to 65,536"),
        ({"pad_to_multiple_of": 0}, "multiple of 0"),
    ],
)
def test_bad_options(expand, out, options, message):
    with pytest.raises(VocabError, match=message):
        expand(**options)
    assert not out.exists()


def test_tokenizers_that_do_not_fit_the_model(expanded, out):
    other = helpers.grow_tokenizer("tiny", words=["天"]).vocabulary
    with pytest.raises(VocabError, match="is not the one in"):
        helpers.expand_checkpoint(expanded, other, out, old_tokenizer="tiny")
    with pytest.raises(VocabError, match="same as the old one"):
        helpers.expand_checkpoint("tiny", "tiny", out)
    assert not out.exists()


def test_a_target_inside_the_source(source, expand, tmp_path):
    (tmp_path / "link").symlink_to(source)
    with pytest.raises(VocabError, match="inside the source"):
        expand(tmp_path / "link" / "new")


def test_free_space_is_checked_first(expand, out, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(VocabError, match="GB free"):
        expand()
    assert not out.exists()


def test_a_disk_that_fills_up_leaves_nothing_and_a_rerun_works(expand, out, expanded, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("helpers.checkpoint.copying.Copier._copy", full)
        with pytest.raises(VocabError, match="No space left"):
            expand()
    assert not out.exists()
    expand()
    assert contents(out) == contents(expanded)


def test_a_model_that_from_pretrained_cached_opens_offline(source, growth, out, expanded, tmp_path):
    """Such a cache lists a README among the repository's files, but does not hold it."""
    (source / "README.md").write_text("not downloaded")
    repo, commit = tmp_path / "cache" / "models--owner--model", "a" * 40
    shutil.copytree(TINY, repo / "snapshots" / commit)
    for folder in ("refs", "trees"):
        (repo / folder).mkdir()
    (repo / "refs" / "main").write_text(commit)
    listing = {
        file.name: {"size": file.stat().st_size, "blob_id": "b" * 40} for file in source.iterdir()
    }
    (repo / "trees" / f"{commit}.json").write_text(
        json.dumps({"format_version": 1, "files": listing})
    )
    command = [
        "expand",
        "--old-model",
        "owner/model",
        "--new-tokenizer",
        expanded,
        "--new-model",
        out,
    ]
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(repo.parent)}
    subprocess.run([sys.executable, "-m", "helpers.cli", *command], check=True, env=offline)
    assert but_the_card(out) == but_the_card(expanded)

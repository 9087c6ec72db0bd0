"""Reading and damaging checkpoints with other libraries than the one under test."""

import json
import os
import shutil
import socket
from contextlib import contextmanager

import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

import helpers
from helpers import Vocabulary, model_folder
from helpers.checkpoint.mistral import mistral_tokenizer_file
from helpers.course.real_tokenizers import llama3_tokenizer

TINY = model_folder("tiny")
EMBED, HEAD = "model.embed_tokens.weight", "lm_head.weight"
_SMALL = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def on_loopback(home):
    """An environment in which a launcher uses this machine's CPUs, and no saved settings."""
    return os.environ | {
        "PET_MASTER_ADDR": "127.0.0.1",
        "PET_MASTER_PORT": str(free_port()),
        "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
        "CUDA_VISIBLE_DEVICES": "",
        "HF_HOME": str(home),
    }


def small_settings(**changes):
    ids = {"bos_token_id": 2040, "eos_token_id": 2041, "pad_token_id": 2042}
    return {"vocab_size": 2048} | _SMALL | ids | changes


def small_model(kind, **changes):
    """A random model, a few units wide, for the tiny tokenizer."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **small_settings(**changes))
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    if (bias := getattr(model.get_output_embeddings(), "bias", None)) is not None:
        bias.data.normal_()
    return model


def save(model, folder, **options):
    model.save_pretrained(folder, **options)
    for file in TINY.glob("tokenizer*"):
        shutil.copy(file, folder)
    return folder


def save_tokenizer(family, folder, english):
    if family == "llama3":
        llama3_tokenizer().save_pretrained(folder)
    elif family == "mistral":
        Vocabulary.of(mistral_tokenizer_file("v1")).write(folder)
    else:  # special tokens first, a tokenizer class of its own, and vocab.json beside it
        backend = Tokenizer(models.BPE())
        backend.normalizer = normalizers.NFC() if family == "Qwen2" else None
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        if family == "Qwen2":
            backend.pre_tokenizer = helpers.load_tokenizer("tiny").backend_tokenizer.pre_tokenizer
        backend.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            vocab_size=600,
            special_tokens=["<|endoftext|>"],
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        )
        backend.train_from_iterator(english, trainer)
        backend.save(str(folder / "tokenizer.json"))
        backend.model.save(str(folder))
        config = {"tokenizer_class": f"{family}Tokenizer"}
        (folder / "tokenizer_config.json").write_text(json.dumps(config))


def tensors(folder):
    return {
        k: v for file in sorted(folder.glob("*.safetensors")) for k, v in load_file(file).items()
    }


def contents(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def but_the_card(folder):
    """The card says where a model came from and what was measured, which includes timings."""
    return {name: data for name, data in contents(folder).items() if name != "README.md"}


def load(folder, loader=transformers.AutoModelForCausalLM):
    model, found = loader.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    assert not any(found.values()), found
    return model.eval()


@contextmanager
def edit_json(path):
    value = json.loads(path.read_bytes())
    yield value
    path.write_text(json.dumps(value))


@contextmanager
def edit_tensors(folder):
    state = {name: tensor.clone() for name, tensor in tensors(folder).items()}
    yield state
    for file in folder.glob("model*"):
        file.unlink()
    save_file(state, folder / "model.safetensors", {"format": "pt"})


def move_specials_to_front(source, folder):
    """Write a tokenizer as a careless tool would: ids moved, the post-processor's left stale."""
    folder.mkdir()
    shutil.copy(source / "tokenizer_config.json", folder)
    spec = json.loads((source / "tokenizer.json").read_bytes())
    special = [token["content"] for token in spec["added_tokens"]]
    ordinary = sorted(set(spec["model"]["vocab"]) - set(special), key=spec["model"]["vocab"].get)
    spec["model"]["vocab"] = {token: id_ for id_, token in enumerate(special + ordinary)}
    for id_, token in enumerate(spec["added_tokens"]):
        token["id"] = id_
    (folder / "tokenizer.json").write_text(json.dumps(spec))
    return folder

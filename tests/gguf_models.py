"""Small models of each exported family, with the real tokenizers, expanded by a few tokens."""

import shutil

import torch
import transformers
from support import TINY, edit_json, save_tokenizer

import helpers
from helpers.course.real_tokenizers import qwen_tokenizer

CHATML = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' + m.content + '<|done|>\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4, "original_max_position_embeddings": 64}
LINEAR = {"rope_type": "linear", "rope_theta": 1e4, "factor": 4.0}
# The architecture, the tokenizer and the config's settings.
FAMILIES = {
    "llama": ("llama", "tiny", {}),
    "gpt2-split": ("llama", "GPT2", {"tie_word_embeddings": True}),
    "biases": ("llama", "tiny", {"attention_bias": True, "mlp_bias": True}),
    "linear": ("llama", "tiny", {"rope_parameters": LINEAR}),
    "llama3": ("llama", "llama3", {"rope_parameters": LLAMA3_ROPE}),
    "mistral": ("mistral", "mistral", {}),
    "qwen2": ("qwen2", "Qwen2", {"tie_word_embeddings": True}),
    "qwen2-yarn": ("qwen2", "Qwen2", {"rope_parameters": YARN}),
    "qwen3": ("qwen3", "Qwen2", {}),
    "qwen3-real": ("qwen3", "qwen", {"head_dim": 32, "tie_word_embeddings": True}),
}


def expanded_model(family, folder, english, texts, **options):
    """The weights are large and random, so a tensor in the wrong order changes the logits."""
    kind, tokens, settings = FAMILIES[family]
    base = folder / "base"
    base.mkdir()
    if tokens == "tiny":
        for file in TINY.glob("tokenizer*"):
            shutil.copy(file, base)
    elif tokens == "qwen":
        qwen_tokenizer().save_pretrained(base)
    else:
        save_tokenizer(tokens, base, english)
    tokenizer = helpers.load_tokenizer(base)
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=256,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        **settings,
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():
        parameter.data.normal_(parameter.ndim == 1, 0.2)
    model.save_pretrained(base)

    words = ["<|im_start|>", "<|done|>", "<think> visible"]
    grown = helpers.grow_tokenizer(base, texts, 300, words=words, **options).vocabulary
    padding = 64 if kind.startswith("qwen") else 1
    helpers.expand_checkpoint(base, grown, folder / "model", pad_to_multiple_of=padding)
    (folder / "model" / "chat_template.jinja").write_text(CHATML)
    with edit_json(folder / "model" / "generation_config.json") as generation:
        generation["eos_token_id"] = [config.eos_token_id, grown.backend.token_to_id("<|done|>")]
    return folder / "model"

"""The real Llama 3, Qwen and Mistral tokenizers, built from the files in their makers' packages."""

import json
from functools import cache

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast
from transformers.convert_slow_tokenizer import TikTokenConverter
lazy from llama_models.llama3.tokenizer import Tokenizer as MetaTokenizer

from helpers.checkpoint.mistral import mistral_tokenizer_file
from helpers.files.packages import package_file
from helpers.tokens.loading import load_tokenizer
from helpers.tokens.pre_tokenizer import LLAMA3_PATTERN, QWEN2_PATTERN


def llama3_style(
    bpe: models.BPE, special_tokens: list[str], split: str = LLAMA3_PATTERN
) -> PreTrainedTokenizerFast:
    """Llama 3's pipeline around a BPE model. The first two special tokens are BOS and EOS."""
    bos, eos = special_tokens[:2]
    bpe.ignore_merges = True
    backend = Tokenizer(bpe)
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(split), behavior="isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens([AddedToken(text, normalized=False) for text in special_tokens])
    backend.post_processor = processors.TemplateProcessing(
        single=f"{bos} $A",
        pair=f"{bos} $A {bos}:1 $B:1",
        special_tokens=[(bos, backend.token_to_id(bos))],
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token=bos,
        eos_token=eos,
        model_input_names=["input_ids", "attention_mask"],
    )


@cache
def llama3_tokenizer() -> PreTrainedTokenizerFast:
    """128,000 ordinary tokens, then 256 special ones, named as in Meta's package."""

    file = package_file("llama_models", "llama3/tokenizer.model")
    special = MetaTokenizer(file).special_tokens
    bpe = TikTokenConverter(str(file)).tokenizer().model
    return llama3_style(bpe, sorted(special, key=special.__getitem__))


@cache
def qwen_tokenizer() -> PreTrainedTokenizerFast:
    """Qwen's 151,643 ordinary tokens and its pre-tokenizer, which splits off every digit.

    The special tokens are not Qwen's, so use this to count tokens, never to feed a Qwen model.
    """
    file = package_file("dashscope", "resources/qwen.tiktoken")
    bpe = TikTokenConverter(str(file)).tokenizer().model
    return llama3_style(bpe, ["<|endoftext|>", "<|im_end|>"], QWEN2_PATTERN)


@cache
def mistral_tokenizer(version: str) -> PreTrainedTokenizerBase:
    """`v1` has 32,000 tokens and `v3` has 32,768."""
    return load_tokenizer(mistral_tokenizer_file(version))


def with_inserted_tokens(
    tokenizer: PreTrainedTokenizerFast, tokens: list[str], at: int
) -> PreTrainedTokenizerFast:
    """A copy of a Llama 3 style tokenizer, changed in the way that Mistral's v1 became v3.

    The special `tokens` take the ids from `at` on, and every old id from `at` on moves up.
    """
    old = tokenizer.get_vocab()
    in_order = sorted(old, key=old.__getitem__)
    in_order[at:at] = tokens
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    bpe = models.BPE({token: id_ for id_, token in enumerate(in_order)}, list(map(tuple, merges)))
    return llama3_style(bpe, [*tokenizer.get_added_vocab(), *tokens])

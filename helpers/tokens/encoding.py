"""Text into ids, by one rule for training, evaluation and display."""

from collections.abc import Sequence
from typing import Any

from helpers.conversations import Conversation, rendered
from helpers.errors import VocabError


def encode(tokenizer: Any, texts: Sequence[str]) -> list[list[int]]:
    """The ids of each text, with no BOS or EOS added.

    A special token that a text spells is read as that token, or markers and chat turns could never
    be trained. But without a chat template, a BOS or EOS in the middle of a text is a quotation,
    like `</s>` in a web page, and that whole text is read literally.
    """
    options = {"add_special_tokens": False, "return_attention_mask": False, "verbose": False}
    encoded = tokenizer(list(texts), split_special_tokens=False, **options)["input_ids"]
    if not tokenizer.chat_template:
        ends = [end for end in (tokenizer.bos_token, tokenizer.eos_token) if end]
        for number, text in enumerate(texts):
            if any(end in text.strip()[1:-1] for end in ends):
                encoded[number] = tokenizer(text, split_special_tokens=True, **options)["input_ids"]
    return encoded


def added_start(tokenizer: Any) -> list[int]:
    """BOS, if the tokenizer puts it before a text; else nothing."""
    first = tokenizer("a")["input_ids"][:1]
    return first if first == [tokenizer.bos_token_id] else []


def start_id(tokenizer: Any) -> int:
    """The token before a document in training: BOS if the tokenizer adds it, else the last EOS."""
    (start,) = added_start(tokenizer) or [tokenizer.eos_token_id]
    if start is None:
        raise VocabError("The tokenizer names no BOS or EOS; set eos_token in its config.")
    return start


def chat_opening(tokenizer: Any) -> list[int]:
    """The chat template up to the user's first word, from where a model writes both sides of a
    conversation. Nothing, if there is no template or it refuses a user's turn alone."""
    try:
        chat = rendered(Conversation.of([{"role": "user", "content": "\0"}], "a turn"), tokenizer)
    except VocabError:
        return []
    return encode(tokenizer, [chat.partition("\0")[0].rstrip(" ")])[0]

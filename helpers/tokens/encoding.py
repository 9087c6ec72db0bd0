"""Encode text as token ids, by one rule for training, evaluation and display."""

from collections.abc import Sequence
from typing import Any

lazy from transformers import PreTrainedTokenizerBase

from helpers.data.conversations import Conversation, render
from helpers.errors import VocabError

ENCODING_OPTIONS: dict[str, Any] = {
    "add_special_tokens": False,
    "split_special_tokens": False,
    "return_attention_mask": False,
    "verbose": False,
}


def encode(tokenizer: PreTrainedTokenizerBase, texts: Sequence[str]) -> list[list[int]]:
    """The ids of each text, with no BOS or EOS added.

    A special token's string in a text is encoded as that token, or chat tokens could never be
    trained. But without a chat template, a BOS or EOS in the middle of a text is a quotation, like
    `</s>` in a web page, and that whole text is encoded as ordinary characters.
    """
    encoded = tokenizer(list(texts), **ENCODING_OPTIONS)["input_ids"]
    if not tokenizer.chat_template:
        ends = [end for end in (tokenizer.bos_token, tokenizer.eos_token) if end]
        for number, text in enumerate(texts):
            if any(end in text.strip()[1:-1] for end in ends):
                options = ENCODING_OPTIONS | {"split_special_tokens": True}
                encoded[number] = tokenizer(text, **options)["input_ids"]
    return encoded


def added_start(tokenizer: PreTrainedTokenizerBase) -> list[int]:
    """The ids that the tokenizer puts before every text: BOS, GLM's `[gMASK]<sop>`, or none."""
    framed, (bare,) = tokenizer("a")["input_ids"], encode(tokenizer, ["a"])
    return next(
        (framed[:at] for at in range(len(framed)) if framed[at : at + len(bare)] == bare), []
    )


def start_ids(tokenizer: PreTrainedTokenizerBase) -> list[int]:
    """What comes before a document in training: the tokenizer's prefix, or else the last EOS."""
    start = added_start(tokenizer) or [tokenizer.eos_token_id]
    if None in start:
        raise VocabError("The tokenizer names no BOS or EOS; set eos_token in its config.")
    return start


def start_id(tokenizer: PreTrainedTokenizerBase) -> int:
    """The first of `start_ids`. For nearly every model it is the only one."""
    return start_ids(tokenizer)[0]


def chat_prefix(tokenizer: PreTrainedTokenizerBase) -> list[int]:
    """The ids of the chat template up to the user's first word, such as a default system prompt.

    From there a model generates both sides of a conversation. The list is empty if there is no
    template, or if the template refuses a conversation of one user turn.
    """
    return encode(tokenizer, [_user_turn(tokenizer, "\0").partition("\0")[0].rstrip(" ")])[0]


def chat_prompt(tokenizer: PreTrainedTokenizerBase, request: str) -> list[int]:
    """The ids that ask a chat model to reply to `request`; none if its template refuses that."""
    return encode(tokenizer, [_user_turn(tokenizer, request)])[0]


def _user_turn(tokenizer: PreTrainedTokenizerBase, content: str) -> str:
    try:
        turn = Conversation.of([{"role": "user", "content": content}], "a turn")
        return render(turn, tokenizer, ask_for_reply=True)
    except VocabError:
        return ""

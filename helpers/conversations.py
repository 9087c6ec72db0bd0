"""A document that is a chat: plain text to most readers, and turns to training."""

from typing import Any

from helpers.errors import VocabError, first_line

MESSAGES = "messages"


class Conversation(str):
    """What was said, a turn a line. `rendered` gives it as a chat model reads it."""

    messages: list[dict[str, Any]]

    @classmethod
    def of(cls, messages: list[Any], where: str) -> "Conversation":
        if not all(map(_is_turn, messages)):
            raise VocabError(
                f'{where} is a list, but not of turns like {{"role": "user", "content": "Hi"}}.'
            )
        said = [turn.get("content") or "" for turn in messages]
        if not all(isinstance(content, str) for content in said):
            raise VocabError(f"{where} has a turn whose content is not plain text.")
        conversation = cls("\n".join(said))
        # Parquet gives every turn every key, and templates ask whether a key is there.
        conversation.messages = [
            {key: value for key, value in turn.items() if value is not None}
            | {"role": turn["role"].strip().lower(), "content": content}
            for turn, content in zip(messages, said, strict=True)
        ]
        return conversation


def _is_turn(turn: Any) -> bool:
    named = isinstance(turn, dict) and isinstance(turn.get("role"), str)
    return named and ("content" in turn or "tool_calls" in turn)


def rendered(document: str, tokenizer: Any) -> str:
    """A conversation through the tokenizer's chat template, if it has one; else the plain text."""
    if not isinstance(document, Conversation) or not tokenizer.chat_template:
        return document
    try:
        return tokenizer.apply_chat_template(document.messages, tokenize=False)
    except Exception as error:  # a template raises what it likes
        raise VocabError(
            f"The model's chat template refuses the conversation that starts {document[:30]!r}: "
            f"{first_line(error)}"
        ) from error

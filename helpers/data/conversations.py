"""Conversations as documents: a string of their text that also carries the chat messages."""

import json
import re
from contextlib import suppress
from datetime import datetime
from itertools import accumulate
from typing import Any

lazy from transformers import PreTrainedTokenizerBase

from helpers.data.text_files import composed
from helpers.errors import VocabError, first_line

_KEYS = {"role": "role", "from": "role", "content": "content", "value": "content"}
_ROLES = {"human": "user", "observation": "tool"}
_ROLES |= dict.fromkeys(("gpt", "chatgpt", "bot", "function_call"), "assistant")
# Some templates print today's date with transformers' `strftime_now`. This macro takes its place
# and prints a fixed date, so that tomorrow's ids are the same and a stopped run can resume.
_CODES = "|".join(f"replace('%{c}', '{datetime(2025, 1, 1):%{c}}')" for c in "aAbBdHImMpSyY")
_FIXED_DATE = "{% macro strftime_now(form) %}{{ form|" + _CODES + " }}{% endmacro %}"
_MARK = "\ufdd0"  # a noncharacter, which Unicode sets aside for a program's internal use


class Conversation(str):
    """The content of each turn, joined by line breaks. `render` applies a chat template instead."""

    messages: list[dict[str, Any]]
    tools: list[Any] | None

    @classmethod
    def of(cls, messages: list[Any], where: str, tools: Any = None) -> Conversation:
        """Check and wrap `messages` and `tools`. `where` names their source in an error message."""
        turns = [_turn(each, where) for each in messages]
        conversation = cls("\n".join(turn["content"] for turn in turns))
        conversation.messages = turns
        conversation.tools = _tools(tools, where)
        return conversation


def _tools(tools: Any, where: str) -> list[Any] | None:
    """A record's function definitions. Tables often hold them as JSON text."""
    if tools and isinstance(tools, str):
        with suppress(ValueError):
            tools = json.loads(tools)
    if tools and not (isinstance(tools, list) and all(isinstance(each, dict) for each in tools)):
        raise VocabError(f"{where} has 'tools' that are not a list of JSON objects.")
    return tools or None


def _turn(given: Any, where: str) -> dict[str, Any]:
    """One turn as chat templates expect it, from OpenAI's form or ShareGPT's."""
    turn: dict[Any, Any] = {
        _KEYS.get(key.lower(), key): value
        for key, value in (given.items() if isinstance(given, dict) else ())
    }
    if not isinstance(turn.get("role"), str) or not turn.keys() & {"content", "tool_calls"}:
        raise VocabError(
            f'{where} is a list, but not of turns like {{"role": "user", "content": "Hi"}}.'
        )
    role, content = turn["role"].strip().lower(), turn.get("content") or ""
    parts = content if isinstance(content, list) else [content]
    texts = [part.get("text") if isinstance(part, dict) else part for part in parts]
    if not all(isinstance(text, str) for text in texts):
        raise VocabError(f"{where} has a turn whose content is not plain text.")
    # Templates ask whether a key is there, so one with no value is left out.
    turn = {key: value for key, value in turn.items() if value is not None}
    return turn | {"role": _ROLES.get(role, role), "content": composed("".join(map(str, texts)))}


def render(document: str, tokenizer: PreTrainedTokenizerBase, ask_for_reply: bool = False) -> str:
    """Apply the tokenizer's chat template, if it has one, to a conversation. Keep other text."""
    if not isinstance(document, Conversation) or not tokenizer.chat_template:
        return document
    try:
        template = tokenizer.get_chat_template(tools=document.tools)
        template = _FIXED_DATE + template if "strftime_now" in template else template
        return str(
            tokenizer.apply_chat_template(
                document.messages,
                document.tools,
                chat_template=template,
                add_generation_prompt=ask_for_reply,
                tokenize=False,
            )
        )
    except Exception as error:  # a template can raise any error
        raise VocabError(
            f"The model's chat template refuses the conversation that starts {document[:30]!r}: "
            f"{first_line(error)}"
        ) from error


def prompt_spans(
    document: str, rendered: str, tokenizer: PreTrainedTokenizerBase
) -> list[tuple[int, int]]:
    """Where the `rendered` document has the content of the turns that are not the assistant's.

    The conversation is rendered again with a mark on each side of that content. There are no spans
    if it has no reply, or if the marks change what the template writes.
    """
    if not isinstance(document, Conversation) or not tokenizer.chat_template:
        return []
    if all(turn["role"] != "assistant" for turn in document.messages):
        return []
    marked = Conversation(document)
    marked.tools = document.tools
    marked.messages = [  # The marks go inside any white space, which a template may trim.
        turn | {"content": re.sub(r"(?s)\S(.*\S)?", rf"{_MARK}\g<0>{_MARK}", turn["content"])}
        if turn["role"] != "assistant"
        else turn
        for turn in document.messages
    ]
    parts = render(marked, tokenizer).split(_MARK)
    if "".join(parts) != rendered:
        return []
    ends = list(accumulate(map(len, parts)))
    return list(zip(ends[::2], ends[1::2], strict=False))

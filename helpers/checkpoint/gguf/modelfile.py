"""Ollama's Modelfile. Ollama formats chats with a Go template, not with the file's Jinja one.

No program translates between the two, so the chat template is rendered on placeholder messages,
and the text that it puts around them is copied.
"""

import json
import re
from collections.abc import Sequence

from transformers import PreTrainedTokenizerBase

from helpers.data.conversations import Conversation, render
from helpers.errors import VocabError
from helpers.tokens.encoding import added_start

_TURNS = ("user", "assistant", "user", "assistant", "user")
_PLACEHOLDER = re.compile(r"MESSAGE\d")


def modelfile(
    file: str, tokenizer: PreTrainedTokenizerBase, stop_ids: Sequence[int], notes: list[str]
) -> str:
    """The Modelfile of the GGUF `file` beside it. What it cannot express is added to `notes`."""
    template = _go_template(tokenizer) if tokenizer.chat_template else "{{ .Prompt }}"
    lines = [f"FROM ./{file}"]
    if template:
        lines.append(f'TEMPLATE """{template}"""')
    else:
        notes.append("The chat template could not be translated; give the Modelfile a TEMPLATE.")
    stops = map(str, tokenizer.convert_ids_to_tokens(list(stop_ids)))
    # The GGUF file lists them too, so one that a Modelfile cannot quote is only left out here.
    lines += [
        f'PARAMETER stop "{stop}"' for stop in stops if stop.isprintable() and '"' not in stop
    ]
    return "\n".join(lines) + "\n"


def _go_template(tokenizer: PreTrainedTokenizerBase) -> str | None:
    parts = _around(tokenizer, _TURNS)
    if parts is None or parts[1:3] != parts[3:5]:  # every turn must be framed alike
        return None
    opening, after_user, after_reply, _, _, ending = parts
    with_system = _around(tokenizer, ("system", *_TURNS))
    if with_system is None or with_system[2:] != parts[1:]:  # it has no system turn of its own
        with_system = [opening, "\n\n"]
    return "".join(
        [
            *("{{ if .System }}", _go(with_system[0]), "{{ .System }}", _go(with_system[1])),
            *("{{ else }}", _go(opening), "{{ end }}"),
            "\n{{- range $i, $_ := .Messages }}{{ $last := eq (len (slice $.Messages $i)) 1 }}",
            '\n{{- if eq .Role "user" }}{{ .Content }}',
            *("{{ if $last }}", _go(ending), "{{ else }}", _go(after_user), "{{ end }}"),
            '\n{{- else if eq .Role "assistant" }}{{ .Content }}',
            *("{{ if not $last }}", _go(after_reply), "{{ end }}"),
            "\n{{- end }}{{ end }}",
        ]
    )


def _around(tokenizer: PreTrainedTokenizerBase, roles: Sequence[str]) -> list[str] | None:
    """The text before, between and after the messages, if the template keeps them in order."""
    messages = [{"role": role, "content": f"MESSAGE{n}"} for n, role in enumerate(roles)]
    try:
        text = render(Conversation.of(messages, "a chat"), tokenizer, ask_for_reply=True)
    except VocabError:
        return None
    if added_start(tokenizer):  # Ollama adds the BOS itself
        text = text.removeprefix(str(tokenizer.bos_token))
    in_order = _PLACEHOLDER.findall(text) == [message["content"] for message in messages]
    return _PLACEHOLDER.split(text) if in_order else None


def _go(text: str) -> str:
    """`text` as a quoted string, so that neither Go nor the Modelfile reads any of it as syntax."""
    return f"{{{{ {json.dumps(text, ensure_ascii=False)} }}}}"

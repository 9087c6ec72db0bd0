"""The examples in the manual, read from its pages so that tests can run them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(
        rf"(?s)```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8")
    )


def commands(page, language="sh"):
    lines = "".join(blocks(page, language)).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True) for line in lines]

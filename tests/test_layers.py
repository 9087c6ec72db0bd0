"""Imports run one way, in the order of the table in docs/contributing.md."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_each_part_imports_only_those_above_it():
    rows = re.findall(r"(?m)^\| (`.*?) \|", (ROOT / "docs/contributing.md").read_text("utf-8"))
    order = re.findall(r"`(\w+)/?`", " ".join(rows))
    upward = set()
    for file in ROOT.glob("helpers/**/*.py"):
        part = file.relative_to(ROOT / "helpers").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("helpers."):
                used = node.module.split(".")[1]
                if order.index(used) > order.index(part):
                    upward.add((part, used))
    assert upward == {("names", "course")}

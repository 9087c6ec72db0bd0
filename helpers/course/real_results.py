"""Results on a real model, which the lessons show beside the tiny model's.

The scripts in `benchmarks/` write them to `real_results.json`.
"""

from pathlib import Path
from typing import Any, TypedDict

from helpers.files.json_io import read_json, write_json

_FILE = Path(__file__).with_name("real_results.json")


class RealResult(TypedDict):
    caption: str
    command: str
    rows: dict[str, dict[str, Any]]


def real_result(name: str) -> RealResult:
    """The table that `record` stored under this name."""
    return read_json(_FILE)[name]


def record(name: str, caption: str, command: str, rows: dict[str, dict[str, Any]]) -> None:
    write_json(
        _FILE, read_json(_FILE) | {name: RealResult(caption=caption, command=command, rows=rows)}
    )

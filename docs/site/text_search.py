"""The text of every section, for static/search.js.

Sphinx's own index holds whole words. Chinese has no spaces, so a term inside a sentence is not in
it. The site is small enough for a browser to search all of its text.
"""

import html
import json
import re
from pathlib import Path
from typing import Any

from docutils import nodes

_sections: dict[str, list[dict[str, str]]] = {}


def _text(node: nodes.Node) -> str:
    """What a reader sees in `node`, apart from the sections inside it."""
    if isinstance(node, nodes.raw):
        return html.unescape(re.sub(r"<[^>]*>", " ", node.astext()))
    if isinstance(node, nodes.Text):
        return str(node)
    inner = "".join(_text(each) for each in node.children if not isinstance(each, nodes.section))
    return inner if isinstance(node, nodes.Inline) else f"{inner} "


def _collect(app: Any, tree: nodes.document, page: str) -> None:
    found = list(tree.findall(nodes.section))
    _sections[page] = [
        {
            "page": found[0][0].astext(),
            "title": section[0].astext(),
            "file": f"{page}.html",
            "anchor": section["ids"][0],
            "text": " ".join(_text(section).split()),
        }
        for section in found
    ]


def _write(app: Any, error: Exception | None) -> None:
    # A script, since a page that was opened as a file may not fetch JSON.
    listed = [section for page in sorted(_sections) for section in _sections[page]]
    Path(app.outdir, "sections.js").write_text(f"const SECTIONS = {json.dumps(listed)};", "ascii")


def setup(app: Any) -> None:
    app.connect("doctree-resolved", _collect)
    app.connect("build-finished", _write)

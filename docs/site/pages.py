"""What only the site needs is added here, so that the pages stay plain Markdown and notebooks."""

import re
import shutil
from pathlib import Path
from typing import Any

from docutils import nodes
from latex2mathml.converter import convert

import helpers
from helpers.course import interview

_MANUAL = (
    "commands api initializers training chat deployment reruns models data benchmarks teaching "
    "glossary contributing"
)
_HANDOUTS = (
    'To take away: the cheat sheet <a href="cheat-sheet.html">in English</a> or '
    '<a href="cheat-sheet-zh.html">in Chinese</a>, and '
    '<a href="flashcards.txt" download>flashcards for Anki</a>.'
)
_HOW_TO_RUN = (
    '<p class="how-to-run">This page shows a run of <a href="{file}" download>the notebook '
    '{file}</a>. To run it yourself, <a href="../README.html">set up the course</a> with '
    "<code>make lab</code>, and open it in JupyterLab.</p>"
)


def _extend_source(app: Any, page: str, source: list[str]) -> None:
    if page == app.config.root_doc:
        manual = [*(f"docs/{name}" for name in _MANUAL.split()), "CHANGELOG"]
        for caption, pages in (("Lessons", ["notebooks/*"]), ("Manual", manual)):
            options = ["```{toctree}", ":hidden:", ":glob:", f":caption: {caption}"]
            source[0] += "\n".join(["", *options, *pages, "```", ""])
        source[0] += f"\n{_HANDOUTS}\n"
    elif page == "docs/api":
        source[0] = re.sub(r"(?<!`)`([\w.]+)(\([^`]*\))?`", _link_to_entry, source[0])
        entries = "\n".join(map(_entry, helpers.__all__))
        source[0] += f"\n## Reference\n\n```{{eval-rst}}\n{entries}```\n"


def _link_to_entry(code: re.Match[str]) -> str:
    is_public = code[1].partition(".")[0] in helpers.__all__
    return f"{{py:obj}}`{code[0][1:-1]} <helpers.{code[1]}>`" if is_public else code[0]


def _entry(name: str) -> str:
    thing = getattr(helpers, name)
    if isinstance(thing, type):
        return f".. autoclass:: helpers.{name}\n   :members:\n"
    if callable(thing):
        return f".. autofunction:: helpers.{name}\n"
    keys = ", ".join(f"``{key}``" for key in thing)
    return f".. py:data:: helpers.{name}\n\n   A dictionary with the keys {keys}.\n"


def _extend_lesson(app: Any, tree: nodes.document, page: str) -> None:
    """Link to the notebook, and make each figure a link to its full size."""
    if not page.startswith("notebooks/"):
        return
    note = _HOW_TO_RUN.format(file=f"{Path(page).name}.ipynb")
    tree.next_node(nodes.section).insert(1, nodes.raw("", note, format="html"))
    for image in list(tree.findall(nodes.image)):
        target = f"../_images/{Path(image['uri']).name}"
        link = nodes.reference(refuri=target, internal=True, classes=["figure-link"])
        image.replace_self(nodes.paragraph("", "", link, classes=["scrolls"]))
        link += image


def _math(writer: Any, node: nodes.Element) -> None:
    block = isinstance(node, nodes.math_block)
    writer.body.append(convert(node.astext(), display="block" if block else "inline"))
    raise nodes.SkipNode


def _copy_files(app: Any, error: Exception | None) -> None:
    if error:
        return
    site = Path(app.outdir)
    shutil.copyfile(site / "README.html", site / "index.html")
    for lesson in Path(app.srcdir).glob("notebooks/*.ipynb"):
        shutil.copyfile(lesson, site / "notebooks" / lesson.name)
    # The front page links to the first folder, and lesson 10 to its default `output_dir`.
    for folder in (site, site / "notebooks/outputs/10"):
        folder.mkdir(parents=True, exist_ok=True)
        interview.write_handouts(folder.joinpath)


def setup(app: Any) -> None:
    app.add_html_math_renderer("mathml", (_math, None), (_math, None))
    app.connect("source-read", _extend_source)
    app.connect("doctree-resolved", _extend_lesson)
    app.connect("build-finished", _copy_files)

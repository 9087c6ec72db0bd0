"""The site: the README, the lessons with their committed outputs, and the manual. No CDN."""

import shutil
from pathlib import Path
from typing import Any

from docutils import nodes
from latex2mathml.converter import convert

import helpers
from helpers.course import interview

project = html_title = "Expanding an LLM's vocabulary"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "notebooks/*.ipynb"]
default_role = "literal"
autodoc_typehints = "none"
napoleon_use_ivar = True
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"
nb_merge_streams = True
nb_mime_priority_overrides = [("html", "application/vnd.jupyter.widget-view+json", None)]
nb_render_markdown_format = "myst"
html_theme = "sphinx_book_theme"
html_theme_options = {
    "use_download_button": False,
    "footer_content_items": [],
    "navbar_persistent": [],
}
html_math_renderer = "mathml"
html_static_path = ["site.css"]
html_css_files = ["site.css"]

_MANUAL = (
    "commands api initializers training chat deployment reruns models data benchmarks teaching "
    "glossary"
)


def _append(app: Any, page: str, source: list[str]) -> None:
    """What only the site needs is added here, so that the pages stay plain Markdown."""
    if page == root_doc:
        manual = [f"docs/{name}" for name in _MANUAL.split()] + ["docs/contributing", "CHANGELOG"]
        for caption, pages in (("Lessons", ["notebooks/*"]), ("Manual", manual)):
            options = ["```{toctree}", ":hidden:", ":glob:", f":caption: {caption}"]
            source[0] += "\n".join(["", *options, *pages, "```", ""])
        source[0] += '\nTo take away: the cheat sheet <a href="cheat-sheet.html">in English</a> or '
        source[0] += '<a href="cheat-sheet-zh.html">in Chinese</a>, and '
        source[0] += '<a href="flashcards.txt" download>flashcards for Anki</a>.\n'
    elif page == "docs/api":
        source[0] += "\n## Reference\n\n```{eval-rst}\n"
        for name in helpers.__all__:
            if callable(thing := getattr(helpers, name)):
                kind = "class" if isinstance(thing, type) else "function"
                source[0] += f".. auto{kind}:: helpers.{name}\n"
                source[0] += "   :members:\n\n" if kind == "class" else "\n"
        source[0] += "```\n"


def _math(writer: Any, node: nodes.Element) -> None:
    block = isinstance(node, nodes.math_block)
    writer.body.append(convert(node.astext(), display="block" if block else "inline"))
    raise nodes.SkipNode


def _finish(app: Any, error: Exception | None) -> None:
    if not error:
        site = Path(app.outdir)
        shutil.copyfile(site / "README.html", site / "index.html")
        # The front page links to the first folder, and lesson 10 to its default `output_dir`.
        for folder in (site, site / "notebooks/outputs/10"):
            folder.mkdir(parents=True, exist_ok=True)
            interview.write_handouts(folder.joinpath)


def setup(app: Any) -> None:
    app.add_html_math_renderer("mathml", (_math, None), (_math, None))
    app.connect("source-read", _append)
    app.connect("build-finished", _finish)

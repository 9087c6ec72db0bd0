"""The site: the README, the lessons with their committed outputs, and the manual. No CDN."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).with_name("site")))

project = html_title = "Expanding an LLM's vocabulary"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "pages", "text_search"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "notebooks/*.ipynb"]
default_role = "literal"
autodoc_typehints = "none"
napoleon_use_ivar = True
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"
nb_mime_priority_overrides = [("html", "application/vnd.jupyter.widget-view+json", None)]
nb_render_markdown_format = "myst"
html_theme = "sphinx_book_theme"
html_theme_options = {
    "use_download_button": False,
    "footer_content_items": [],
    "navbar_persistent": [],
}
html_context = {"default_mode": "auto"}
html_math_renderer = "mathml"
html_static_path = ["site/static"]
html_css_files = ["site.css"]
templates_path = ["site/templates"]

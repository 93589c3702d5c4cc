"""Settings for the documentation site. Build it with ``sphinx-build -W docs OUT``."""

import sys
from pathlib import Path

DOCS = Path(__file__).resolve().parent
sys.path[:0] = [str(DOCS.parent), str(DOCS / "_site")]

import numba_pool  # noqa: E402

project = "numba-pool"
release = numba_pool.__version__
extensions = [
    "myst_nb",
    "sphinx.ext.autosummary",
    "sphinx.ext.linkcode",
    "numpydoc",
    "sphinx_copybutton",
    # These three are in _site/.
    "formulas",
    "public_names",
    "repository_links",
]
exclude_patterns = ["_site"]
smartquotes = False  # quotes in a docstring are those of Python's strings
templates_path = ["_site/templates"]

myst_enable_extensions = ["attrs_inline", "dollarmath"]
myst_heading_anchors = 3  # so a link to a heading is spelled as it is in the repository
nb_execution_mode = "off"  # the lessons are saved with their outputs

autodoc_typehints = "none"  # the docstrings give the types in words
autodoc_inherit_docstrings = False
default_role = "autolink"
numpydoc_show_class_members = False
toc_object_entries = False
# Some file systems would take this page for that of `trace`.
autosummary_filename_map = {"numba_pool.learn.Trace": "numba_pool.learn.Trace-class"}

html_theme = "pydata_sphinx_theme"
html_title = f"{project} {release}"
html_static_path = ["_site/static"]
html_css_files = ["site.css"]
html_sidebars = {"**": ["all-pages"]}
html_show_copyright = False
html_show_sourcelink = False
html_context = {"default_mode": "light"}
html_theme_options = {"navbar_center": [], "secondary_sidebar_items": ["page-toc"]}
html_math_renderer = "mathml"
copybutton_exclude = ".gp, .go"  # the prompts and the output of an interactive example

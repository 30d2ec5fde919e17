"""Sphinx settings for `make docs`. The pages link to the README, so their root is the checkout."""

import inspect
import re

project = "trajsim"
root_doc = "docs/index"
include_patterns = ["*.md", "docs/*.md", "docs/*.rst"]
exclude_patterns = [".*", "build"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 4
default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
html_theme = "furo"
html_title = "trajsim"
html_show_copyright = False


def show_fields(app, what, name, value, options, lines):
    """A record's shapes and units are comments beside its fields, so those lines are quoted."""
    if what == "class" and not any(line.startswith((":param", ":ivar")) for line in lines):
        fields = re.findall(r"(?m)^    [a-z]\w*: .*", inspect.getsource(value))
        lines += ["", ".. code-block:: python", "", *fields, ""] if fields else []


def is_field(app, what, name, value, skip, options):
    return type(value).__name__ == "_tuplegetter" or None


def setup(app):
    app.connect("autodoc-process-docstring", show_fields, priority=900)
    app.connect("autodoc-skip-member", is_field)

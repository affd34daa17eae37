"""Sphinx settings. Building the manual runs the tutorials."""

import shutil
from importlib.metadata import version as installed
from pathlib import Path

project = "sccs-ext"
author = "the sccs-ext developers"
copyright = f"2026, {author}"
release = installed(project)

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
default_role = "literal"
autodoc_typehints = "none"
napoleon_use_rtype = False
napoleon_use_ivar = True
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 600
nb_merge_streams = True
html_theme = "sphinx_book_theme"
html_title = project

# Sphinx reads only from this folder.
here = Path(__file__).parent
shutil.rmtree(here / "tutorials", ignore_errors=True)
(here / "tutorials").mkdir()
for notebook in (here.parent / "tutorials").glob("*.ipynb"):
    shutil.copy2(notebook, here / "tutorials")

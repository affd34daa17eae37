"""The whole study as one page, with its tables and figures beside it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anndata import AnnData

__all__ = ["report"]


def report(
    adata: AnnData,
    folder: str | os.PathLike[str],
    *,
    title: str | None = None,
    genes: str | Sequence[str] = (),
    key: str = "sccs",
) -> Path:
    """Write ``report.html`` to read and ``explore.html`` to click through, with tables and figures beside them.

    Both pages are for a reader who runs no code, and need no other file. The report opens with the answer in plain
    sentences, how far that can be trusted, and your map of the cells. Folded under it are a methods paragraph to paste,
    whichever analyses were run, and the diagnostics. It computes no result, so it works straight after a fit and after
    a reload. If the graph, labels or ordering have changed since the fit, it says so at the top.

    Running it again replaces the earlier report's files. It never overwrites or removes a file that it did not write,
    or one that you have changed since: it refuses, before writing anything. If writing fails, the earlier report stays
    whole.

    Parameters
    ----------
    adata
        Data with a fit, of either mode.
    folder
        Where to write. It is made if need be.
    title
        The page's heading. By default, the question that the page answers.
    genes
        Genes that the explorer must hold. It adds the leading genes of the gene tools, as far as it has room.
    key
        The fit's ``key_added``.

    Returns
    -------
    pathlib.Path
        The path of ``report.html``.
    """
    # Imported here, so that `import sccs_ext` loads no plotting library.
    from ._folder import Folder
    from ._page import render

    target = Folder(Path(folder).expanduser())
    target.write(render(adata, key, title, genes))
    return target.path / "report.html"

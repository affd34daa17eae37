from __future__ import annotations

import os
from pathlib import Path

from anndata import AnnData, read_h5ad

from sccs_ext._warnings import import_scvelo


def pancreas(path: str | os.PathLike[str] | None = None) -> AnnData:
    """Load endocrine development in the mouse pancreas at E15.5 (Bastidas-Ponce et al. 2019), as raw counts.

    Parameters
    ----------
    path
        A local h5ad file. By default the one that the environment variable ``SCCS_PANCREAS`` names; without that,
        scVelo downloads the data once, into ``data/Pancreas`` under the working folder.

    Returns
    -------
    AnnData
        3,696 cells with ``layers["spliced"]``, ``layers["unspliced"]`` and ``obs["clusters"]``.
    """
    if path := path or os.environ.get("SCCS_PANCREAS"):
        if not Path(path).expanduser().is_file():
            raise FileNotFoundError(f"There is no file {os.fspath(path)!r}. Correct `path` or SCCS_PANCREAS.")
        return read_h5ad(Path(path).expanduser())
    try:
        return import_scvelo().datasets.pancreas()
    except OSError as error:
        raise OSError(f"scVelo could not fetch the pancreas ({error}). Pass the `path` of a local copy.") from error

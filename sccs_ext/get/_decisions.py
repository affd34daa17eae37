"""The tree of decisions."""

import pandas as pd
from anndata import AnnData

from sccs_ext._store.fit import Fit


def decisions(adata: AnnData, *, key: str = "sccs", result: str | None = None) -> pd.DataFrame:
    """Get the splits of :func:`~sccs_ext.tl.decisions`, one row for each, the earliest first.

    Returns
    -------
    pandas.DataFrame
        With these columns.

        ``split``
            Its name, such as ``"A, B | C"``: commas join the fates of a branch, and bars part the branches.
        ``left``, ``right``, ``n_branches``
            The fates of each side. Where more than two branches part at one point, ``right`` holds all but the first,
            as in ``"B | C"``.
        ``support``
            The share of refits that hold the weakest group of fates that the split names. It is NaN if all fates part
            at one fork, which names no group.
        ``share``
            The root's mean CFA for the fates of this split.
        ``precedes``
            The splits that clearly come later in 95% of the refits, joined by ``"; "``.
        ``start``, ``middle``, ``end``
            Where along the ordering cells are a fifth, half and four fifths decided. Each has an interval, as in
            ``middle_low`` and ``middle_high``, which shows how far it moves between refits.
        ``time_start``, ``time_middle``, ``time_end``
            For a time course, the same in the units of `time`, interpolated between the sampled times. They are NaN
            if they lie before the first or after the last. Their intervals reach out to the sampled times on
            either side.
    """
    return Fit(adata, key, result=result).table("decisions")

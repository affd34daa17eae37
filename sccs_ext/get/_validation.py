"""The held-out check of a model and its rivals."""

import pandas as pd
from anndata import AnnData

from sccs_ext._exceptions import Missing
from sccs_ext._store.fit import Fit
from sccs_ext._store.ledger import plain
from sccs_ext._store.metrics import FUTURE

_VERDICT_CODES = (
    *("model", "transport", "velocity_effect", "fate_untrusted", "fate_unchecked"),  # the last is in saved fits
    *("clones", "clones_few", "clones_uninformative", "clones_unskilled", "bias_hidden"),
)


def validation(adata: AnnData, *, key: str = "sccs") -> pd.DataFrame:
    """Get how well the model and its rivals put back the hidden earliest third of each fate.

    A good score shows that a model follows the branches where they have just parted. It cannot show that expression
    holds any sign of fate further upstream. Only `clones` can.

    Parameters
    ----------
    adata
        Data with a fit by :func:`~sccs_ext.tl.future_fate`, under any model but ``"original"``.

    Returns
    -------
    pandas.DataFrame
        One row for each ``model`` and ``fate``, the one ``used`` first. ``attrs["verdict"]`` says the outcome in words.

        ``placed``, ``brier``, ``n_hidden``
            The share of the fate's hidden cells that lean most to it; their Brier score, from 0 (right) to 1; and
            their number.
        ``trusted``
            Whether two thirds were placed and, on a time course, a later day has cells of the fate.
        ``error``, ``credible``
            The mean Brier score over the outcomes, and whether it is not clearly worse than that of the model used.
        ``root_cfa``, ``observed_share``
            The root's mean CFA with that model, and the fate's share of the fates' cells. They should be roughly alike.
        ``graph``, ``guide``, ``velocity_weight``, ``late_by``
            What the model is made of. ``late_by`` is the ordering whose late cells are its anchors, if they are.
        ``velocity_effect``
            Whether the velocity ``helped``, ``hurt``, was ``neutral`` or was ``untested``. It is the same in all rows.
        ``blur``, ``forgiveness``
            With `time`: the settings of the transport, or NaN for a model without one.
        ``clone_skill``
            With `clones`: how well the model's walk alone foretold the sisters of the earliest root cells. 0 is no
            better than the same shares for all cells.
        ``n_clones``, ``held_out_skill``, ``sister_agreement``
            The same in all rows: the number of those clones; the skill after other clones have chosen and recalibrated
            the model; and the correlation between sisters beyond what that explains. The last two have a 95% interval
            in ``_low`` and ``_high``.
    """
    fit = Fit(adata, key, mode=FUTURE)
    if fit.validation is None:
        raise Missing(
            "fit_missing",
            f"The fit {key!r} used `model='original'`, which runs no held-out check. Fit with the default "
            "`model='auto'`, whose validation shows the original among the candidates.",
        )
    table = plain(fit.validation)
    if fit.clones is not None:
        first = plain(fit.clones).iloc[0]
        table["n_clones"] = first["n_clones"]
        for name, stored in (("held_out_skill", "skill"), ("sister_agreement", "agreement")):
            table = table.assign(**{name + end: first[stored + end] for end in ("", "_low", "_high")})
    diagnostics = fit.diagnostics
    table.attrs["verdict"] = list(diagnostics["message"][diagnostics["code"].isin(_VERDICT_CODES)])
    return table

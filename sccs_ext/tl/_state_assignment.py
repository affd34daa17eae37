import numpy as np
import pandas as pd
from anndata import AnnData

from sccs_ext._analysis.fit.write_fit import labelled
from sccs_ext._core.fate.scores import normalised_entropy
from sccs_ext._core.observed.state_classifier import check_fit, out_of_fold
from sccs_ext._exceptions import Refusal
from sccs_ext._inputs.expression import PCA_KEYS, read_representation
from sccs_ext._store import quantities
from sccs_ext._store.fit import Fit
from sccs_ext._utils import log
from sccs_ext._utils.arguments import Seed, check_count
from sccs_ext._utils.findings import Findings


def state_assignment(
    adata: AnnData,
    *,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    n_folds: int = 5,
    rng: Seed = 0,
    key: str = "sccs",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find how surely each selected cell can be placed in the root or a fate now, from its expression.

    What is random is the segment that the cell is in now; it is conditioned on its expression. This says nothing about
    its future, and no fate score reads it. The model is a multinomial logistic regression, and each cell is predicted
    by a model that was trained without it.

    Parameters
    ----------
    adata
        Data with a fit, and a PCA.
    use_rep, n_pcs
        The `obsm` entry to use, and how many of its columns; by default the whole PCA.
    n_folds
        Number of folds. Each segment needs at least as many cells.

    Returns
    -------
    AnnData or None
        Sets ``state_<segment>``, ``state_entropy`` (from 0 to 1) and ``assigned_state`` in
        :func:`~sccs_ext.get.cells`, and the model's check in :func:`~sccs_ext.get.state_assignment`.

    Examples
    --------
    {example_fit}
    >>> sccs.tl.state_assignment(adata)
    >>> bool(sccs.get.cells(adata)["state_entropy"].between(0, 1).all())
    True
    """
    fit = Fit.current(adata, key)
    output = fit.output("state_assignment", key_added)
    findings = Findings()
    n_folds = check_count("n_folds", n_folds, low=2, high=100)
    selected = fit.segment >= 0
    segment = fit.segment[selected]
    sizes = np.bincount(segment, minlength=len(fit.segments))
    if sizes.min() < n_folds:
        raise Refusal(
            "too_few",
            f"{fit.segments[sizes.argmin()]!r} has {sizes.min()} cells, too few to cross-validate in {n_folds} folds. "
            "Lower `n_folds`, or merge it with another fate.",
        )
    if use_rep is None:
        use_rep = next((name for name in PCA_KEYS if name in adata.obsm), PCA_KEYS[0])
    if n_pcs is not None:
        n_pcs = check_count("n_pcs", n_pcs)
    features = read_representation(adata, use_rep, "use_rep", selected)[:, :n_pcs]
    if not np.ptp(features, axis=0).any():
        raise Refusal("embedding_invalid", f"obsm[{use_rep!r}] is the same for all cells. Run `sc.pp.pca` again.")

    start = log.info("computing state assignment")
    inside = out_of_fold(features, segment, n_folds, np.random.default_rng(rng))
    quality = check_fit(inside, segment)
    assigned = inside.argmax(axis=1)
    rows = []
    for code, name in enumerate(fit.segments):
        shares = np.bincount(assigned[segment == code], minlength=len(sizes)) / sizes[code]
        part = {
            "segment": name,
            "assigned": fit.segments,
            "share": shares,
            "posterior": inside[segment == code].mean(axis=0),
        }
        rows.append(pd.DataFrame({**part, "n_cells": sizes[code], **quality}))
        if shares[code] < 0.5:
            findings.add(
                "state_model_poor",
                "warning",
                f"Only {shares[code]:.0%} of the cells of {name!r} are recognised from obsm[{use_rep!r}]. "
                "Check that label, or use more components.",
            )
    figures = f"Out of fold, accuracy is {quality['accuracy']:.0%}, log loss {quality['log_loss']:.2f} against "
    figures += (
        f"{quality['base_log_loss']:.2f} for the base rates, and calibration error {quality['calibration_error']:.3f}."
    )
    # A few hundred cells give some calibration error by chance alone.
    if (
        quality["log_loss"] > 0.8 * quality["base_log_loss"]
        or quality["calibration_error"] > 0.05 + len(segment) ** -0.5
    ):
        findings.add("state_model_poor", "warning", f"{figures} The model fits poorly: check the labels and `use_rep`.")
    else:
        findings.add("state_model", "ok", figures)

    posterior = np.full((adata.n_obs, len(sizes)), np.nan)
    codes = np.full(adata.n_obs, -1)
    posterior[selected] = inside
    codes[selected] = assigned
    output.depends_on(adata, role="embedding", slot="obsm", key=use_rep)
    output.columns("state", fit.segments, posterior)
    output.column("state_entropy", normalised_entropy(posterior))
    labelled(output, "assigned_state", codes, fit.segments, list(fit.colors.values()))
    params = {
        "use_rep": use_rep,
        "n_pcs": features.shape[1],
        "n_folds": n_folds,
        "model": "multinomial logistic regression",
    }
    record = {
        "params": params,
        "meaning": quantities.STATE._asdict(),
        "table": pd.concat(rows),
    }
    result = output.commit(adata, record, findings, copy=copy)
    log.finished(start, "state posteriors for `get.cells`")
    return result

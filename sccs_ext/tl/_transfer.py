import pandas as pd
from anndata import AnnData

from sccs_ext._analysis.transfer.counts import shared_counts
from sccs_ext._analysis.transfer.reference import Reference
from sccs_ext._analysis.transfer.write import plan_transfer
from sccs_ext._display.embedding import read_embedding, usual_basis
from sccs_ext._exceptions import Refusal
from sccs_ext._inputs.columns import groups
from sccs_ext._store import ledger
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import FUTURE
from sccs_ext._utils import log
from sccs_ext._utils.findings import Findings


def transfer(
    adata: AnnData,
    reference: AnnData,
    *,
    batch: str | None = None,
    use_rep: str | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    gene_symbols: str | None = None,
    key: str = "sccs",
    key_added: str = "sccs",
    copy: bool = False,
) -> AnnData | None:
    """Score new cells against a saved fit, from their expression alone. See :doc:`/transfer`.

    Parameters
    ----------
    adata, reference
        The new cells, and data with a fit of :func:`~sccs_ext.tl.future_fate`, which are not changed.
    batch
        The `obs` column of the new cells' samples. Each is corrected on its own.
    use_rep
        In place of genes, an entry of `obsm` in which both have been embedded and integrated.
    layer, use_raw
        Where to read counts or their logarithms, as in scanpy. The reference's `layer` is read too, if it has one.
    gene_symbols
        A column of `var` with the genes' names, read in whichever of the two has it.
    key, key_added
        The reference's ``key_added``, and that of the result.

    Returns
    -------
    AnnData or None
        A fit's usual entries, ``obs["sccs_label"]``, and a place on the reference's map, as ``obsm["X_sccs_umap"]``.
        A cell whose ``obs["sccs_misfit"]`` is above 1 has NaN, and the status ``unlike_reference``.

    Examples
    --------
    >>> import sccs_ext as sccs
    >>> reference = sccs.datasets.furcation(600)
    >>> adata = reference[:200].copy()
    >>> sccs.tl.future_fate(reference, root="Root", fates=["A", "B", "C"])
    >>> sccs.tl.transfer(adata, reference)
    """
    if not adata.n_obs or (adata is reference and not copy):
        raise Refusal("argument_invalid", "`adata` is empty, or is the reference itself. Pass the new cells.")
    if use_rep is not None and (batch or layer or use_raw or gene_symbols):
        raise Refusal("argument_invalid", "`use_rep` is taken as it is. Leave out `batch` and the options for genes.")
    ledger.check_key(adata, key_added, FUTURE)
    ledger.check_writable(adata, copy)
    samples = pd.Categorical(["all cells"]).repeat(adata.n_obs) if batch is None else groups(adata, batch, "batch")
    start = log.info("transferring fates")
    findings = Findings()
    known = Reference(Fit.current(reference, key, mode=FUTURE), findings)
    if use_rep is None:
        counts = shared_counts(adata, reference, layer=layer, use_raw=use_raw, symbols=gene_symbols)
        placed = known.place_by_genes(adata, *counts, samples)
    else:
        placed = known.place_by_embedding(adata, use_rep)
    output = ledger.Output(key=key_added)
    basis = usual_basis(reference)
    record = plan_transfer(output, known, placed, {basis: read_embedding(reference, basis)} if basis else {})
    record["params"] |= {"batch": batch, "use_rep": use_rep, "layer": layer, "gene_symbols": gene_symbols}
    known.report(placed, samples)
    result = output.commit(adata, record, findings, copy=copy)
    log.finished(start, f"'{key_added}_*' to obs and obsm, and uns[{key_added!r}]")
    return result

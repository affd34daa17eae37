from collections.abc import Sequence
from typing import Any

from anndata import AnnData

from sccs_ext._analysis.decisions.find import find_decisions
from sccs_ext._analysis.decisions.splits import branch_table, read_tree
from sccs_ext._display.decisions import doubt_sentence
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import FUTURE
from sccs_ext._utils import log
from sccs_ext._utils.arguments import Seed, check_count, check_number
from sccs_ext._utils.findings import Findings


def decisions(
    adata: AnnData,
    tree: Sequence[Any] | None = None,
    *,
    n_draws: int = 100,
    confidence: float = 0.95,
    n_jobs: int | None = None,
    rng: Seed = 0,
    key: str = "sccs",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find which fates part first, and when cells make each decision.

    Fates are sisters if cells stay open between them after the other fates are settled. A group's support is the
    share of refits, on reweighted cells, in which that holds. A proposed group with a support under 95% is dissolved,
    so fates that part at one point stay one fork. Everything comes from the one fit, so all levels of the tree agree.
    No new fates are found.

    Parameters
    ----------
    adata
        Data with a fit by :func:`future_fate`, not subset or reordered since.
    tree
        Your own tree, as nested lists that name each fate once, such as ``[["Alpha", "Beta"], "Epsilon"]``. It is kept
        as it is, and a warning names the groups that the data do not support. By default a tree is proposed.
    n_draws
        Number of refits, each a draw of the Bayesian bootstrap of :func:`fate_uncertainty`.

    Returns
    -------
    AnnData or None
        Sets these entries.

        ``uns[key]["results"]["decisions"]``
            The splits, with their support and windows; see :func:`~sccs_ext.get.decisions`.
        ``obsm[f"{key}_decisions"]``
            A column for each branch, named by its fates: the cell's chance of taking it, given that it reaches the
            branch's split. It is NaN for cells whose probability of reaching that split is under 5%. In
            :func:`~sccs_ext.get.cells` and in plots the columns are called ``decisions_<branch>``.

    References
    ----------
    Weinreb et al. (2020), Lineage tracing on transcriptional landscapes links state to fate during differentiation,
    *Science* 367, eaaw3381, for the coupling of fates.

    Examples
    --------
    {example_decisions}
    >>> sccs.get.decisions(adata)["split"].tolist()
    ['A, B | C', 'A | B']
    """
    fit = Fit.current(adata, key, mode=FUTURE)
    output = fit.output("decisions", key_added)
    findings = Findings()
    confidence = check_number("confidence", confidence, low=0, high=1, open=True)
    n_draws = check_count("n_draws", n_draws, low=20, high=1000)
    given = None if tree is None else read_tree(fit, tree)
    fit.require_intact()
    start = log.info("computing decisions")

    found = find_decisions(
        fit, given, n_draws=n_draws, confidence=confidence, rng=rng, n_jobs=n_jobs, findings=findings
    )
    if doubt := doubt_sentence(fit):
        findings.add("fate_untrusted", "warning", f"{doubt} See `sccs.pl.validation`.")
    output.frame("decisions", *found.chances(fit))
    record = {
        "params": {"tree": "proposed" if given is None else "given", "n_draws": n_draws, "confidence": confidence},
        "table": found.table,
        "branches": branch_table(found.tree, fit.fates),
        "root_cfa": found.root_cfa,
    }
    result = output.commit(adata, record, findings, copy=copy)
    log.finished(start, "a table for `get.decisions`, and each branch's chance for `get.cells`")
    return result

"""What the command does. Imports wait until they are needed, so that the help comes at once."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import sccs_ext as sccs


def study(
    file: Path,
    /,
    *,
    root: list[str] | None = None,
    fates: list[str] | None = None,
    out: Path = Path("sccs_report"),
    groupby: str | None = None,
    time: str | None = None,
    growth: str | None = None,
    clones: str | None = None,
    ordering: str | None = None,
    competing: list[str] | None = None,
    upstream: list[str] | None = None,
    fate_shares: list[str] | None = None,
    model: Literal["auto", "ordering", "original"] | None = None,
    vkey: str | None = None,
    neighbors_key: str | None = None,
    layer: str | None = None,
    condition: str | None = None,
    replicate: str | None = None,
    reference: str | None = None,
    paired: bool | None = None,
    block: str | None = None,
    genes: list[str] | None = None,
    title: str | None = None,
    save: Path | None = None,
) -> None:
    """Predict which fate each cell leans to, and write a report to read and an explorer to click through.

    A file without neighbours first goes through those of scanpy's usual steps that it lacks.

    Parameters
    ----------
    file
        The cells, as an h5ad file. It is only read.
    root
        The labels of the starting population. Without it, the file's labels are listed.
    fates
        The labels of two or more fates. Join labels with a plus sign to make them one fate.
    out
        The folder for the report (by default sccs_report).
    groupby
        The column of those labels, if several hold them.
    time
        The column of sampling times.
    growth
        The column of net rates of division.
    clones
        The column of clone barcodes.
    ordering
        A column that rises from the root to the fates, such as a pseudotime.
    competing
        Labels of other outcomes, which are not among the fates.
    upstream
        Labels that come before the fates, but are not the root.
    fate_shares
        'ignore' if fates were sorted or enriched; or each fate's known share, in their order.
    model
        'ordering' uses no velocity, and 'original' is scCS's method. By default, velocities are used if there are any.
    vkey
        The name of the velocities, if it is not scVelo's or dynamo's.
    neighbors_key
        The name of the neighbour graph, if it is not scanpy's.
    layer
        The layer of counts or expression, in place of X.
    condition
        The column of the conditions to compare.
    replicate
        The column of their biological samples.
    reference
        The control among the conditions.
    paired
        Whether a sample's label that recurs across conditions is one donor.
    block
        The column of batches or litters.
    genes
        Genes to add to the explorer.
    title
        The report's heading.
    save
        A new h5ad file for the fitted cells.
    """
    from . import files, labels

    if not root:
        print(labels.listing(files.read(file, backed="r")))
        return

    from sccs_ext._analysis.fit.find_labels import read_furcation
    from sccs_ext._store.fit import Fit
    from sccs_ext.report._answer import headline
    from sccs_ext.report._folder import Folder

    from . import preparation

    # What can be refused is refused before the long steps.
    Folder(out.expanduser())
    files.check_new(save)
    adata = files.read(file)
    named = labels.read_fates(adata, fates or [])
    shares = labels.read_shares(fate_shares, list(named))
    read_furcation(adata, root, named, groupby)
    design = {"condition": condition, "replicate": replicate, "reference": reference, "paired": paired, "block": block}
    layer, steps = preparation.prepare(adata, layer, neighbors_key)
    vkey = vkey or preparation.velocity_key(adata)
    sccs.tl.future_fate(
        adata,
        root,
        named,
        model=model or ("auto" if vkey else "ordering"),
        groupby=groupby,
        time=time,
        growth=growth,
        clones=clones,
        ordering=ordering,
        vkey=vkey or "velocity",
        neighbors_key=neighbors_key,
        competing=competing,
        upstream=upstream,
        fate_shares=shares,
    )
    if any(value is not None for value in design.values()):
        sccs.tl.compare_conditions(adata, **design)  # type: ignore[arg-type]
    if len(named) > 2:
        _if_possible("The order of decisions", sccs.tl.decisions, adata)
    if adata.n_vars and (layer is not None or adata.X is not None):
        _if_possible("The list of genes", sccs.tl.fate_genes, adata, layer=layer)
    adata.uns["sccs"]["preparation"] = " ".join([*steps, *preparation.add_map(adata, neighbors_key)])
    page = sccs.report(adata, out, title=title, genes=genes or ())
    if save is not None:
        files.write(adata, save)
    print(headline(Fit(adata, "sccs")))
    print(f"The report is {page}, and the explorer {page.with_name('explore.html')}.")


def _if_possible(what: str, tool: Callable[..., Any], *args: Any, **options: Any) -> None:
    """Run a tool that the user did not ask for, whose refusal should not cost them the fit."""
    try:
        tool(*args, **options)
    except ValueError as refusal:
        warnings.warn(f"{what} is left out. {refusal}", sccs.FindingWarning, stacklevel=1)

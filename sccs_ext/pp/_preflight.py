import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from html import escape
from typing import Any, Literal

import pandas as pd
from anndata import AnnData

from sccs_ext._analysis.conditions import design_checks
from sccs_ext._analysis.conditions.design import MIN_CELLS, read_design
from sccs_ext._analysis.conditions.hypotheses import Contrasts, read_hypotheses
from sccs_ext._analysis.fit import checks as fit_checks
from sccs_ext._analysis.fit.problem import Setup
from sccs_ext._analysis.fit.request import Request
from sccs_ext._analysis.fit.setup import prepare
from sccs_ext._analysis.fit.solving import correct_by_clones
from sccs_ext._analysis.fit.validation import Validation
from sccs_ext._core.conditions.comparison import Procedure
from sccs_ext._inputs.cell_sets import Anchors, Cells
from sccs_ext._inputs.columns import CellValues
from sccs_ext._inputs.furcation import Fates, Labels
from sccs_ext._inputs.graphs.graph import Transition
from sccs_ext._utils.findings import Findings

_COLORS = {"ok": "#2a8a4a", "info": "#3b78c3", "warning": "#c77700", "error": "#d62728"}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Preflight:
    """The findings of :func:`preflight`.

    Attributes
    ----------
    table
        One row for each finding: its ``code``, its ``level`` (``ok``, ``info``, ``warning`` or ``error``), and a
        ``message`` with the cause and the remedy.
    """

    table: pd.DataFrame

    @property
    def ok(self) -> bool:
        """Whether there is no error, so that the fit will run."""
        return not (self.table["level"] == "error").any()

    def __bool__(self) -> bool:
        return self.ok

    def _verdict(self) -> str:
        errors, warnings = (int((self.table["level"] == level).sum()) for level in ("error", "warning"))
        counts = ", ".join(f"{n} {word}{'s' * (n != 1)}" for n, word in ((errors, "error"), (warnings, "warning")))
        return f"Preflight {'passed' if self.ok else 'failed'}: {counts}"

    def __repr__(self) -> str:
        width = int(self.table["code"].str.len().max())
        lines = [self._verdict()]
        for code, level, message in self.table.itertuples(index=False):
            head = f"  {level:<7}  {code:<{width}}  "
            lines.append(textwrap.fill(message, 110, initial_indent=head, subsequent_indent=" " * len(head)))
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        cell = '<td style="text-align:left;vertical-align:top">'
        rows = "".join(
            f'<tr>{cell}<b style="color:{_COLORS[level]}">{level}</b></td>'
            f"{cell}<code>{code}</code></td>{cell}{escape(message)}</td></tr>"
            for code, level, message in self.table.itertuples(index=False)
        )
        # The classes keep a notebook from reading a label's dollar signs as mathematics.
        return f'<p><b>{self._verdict()}</b></p><table class="tex2jax_ignore mathjax_ignore">{rows}</table>'


def preflight(
    adata: AnnData,
    root: Labels,
    fates: Fates,
    *,
    model: Literal["auto", "original", "ordering"] = "auto",
    groupby: str | None = None,
    time: CellValues | None = None,
    growth: CellValues | None = None,
    clones: CellValues | None = None,
    ordering: CellValues | None = None,
    transition: Transition | None = None,
    vkey: str = "velocity",
    neighbors_key: str | None = None,
    trust_graph: bool = False,
    anchor_quantile: float | None = None,
    min_anchor_cells: int = 10,
    anchors: Anchors | None = None,
    competing: Any = None,
    upstream: Cells | None = None,
    fate_shares: Literal["ignore"] | Mapping[Any, float] | None = None,
    ordering_scale: str = "rank",
    condition: str | None = None,
    replicate: str | None = None,
    paired: bool | None = None,
    block: str | None = None,
    design: str | None = None,
    reference: Any = None,
    contrasts: Contrasts | None = None,
) -> Preflight:
    """Check the data for a fit, and say what to do about each problem.

    It checks the graph and that it belongs to these cells, the labels, the ordering, group sizes, coverage, the
    anchors, that the root can reach each fate, and how well the chosen model places held-out cells. Bad data is
    reported, not raised, and nothing is written.
    :func:`~sccs_ext.tl.future_fate` runs the same checks, so skipping this is safe.

    Parameters
    ----------
    adata, root, fates, model, groupby, time, growth, clones, ordering, transition, vkey, neighbors_key, trust_graph
        As in :func:`~sccs_ext.tl.future_fate`.
    anchor_quantile, min_anchor_cells, anchors, competing, upstream, fate_shares, ordering_scale
        Likewise.
    condition, replicate, paired, block, design, reference, contrasts
        Check this design too, as :func:`~sccs_ext.tl.compare_conditions` will.

    Returns
    -------
    Preflight
        With ``.ok`` and ``.table``. It prints as a report.

    Examples
    --------
    >>> import sccs_ext as sccs
    >>> adata = sccs.datasets.furcation()
    >>> sccs.pp.preflight(adata, root="Root", fates=["A", "B", "C"]).ok
    True
    >>> list(sccs.pp.preflight(adata, root="Root", fates=["A", "b"]).table.query("level == 'error'")["code"])
    ['label_unknown']
    """
    findings = Findings(lenient=True)
    request = findings.attempt("argument_invalid", Request.among, locals())
    setup = None if request is None else prepare(adata, request, findings)
    if setup is not None:
        fit_checks.anchors(setup, findings)
        fit_checks.reach(setup, findings)
        if validation := Validation.of(setup):
            correct_by_clones(setup, validation.used.walked, findings)
            validation.report(findings)
        if any(argument is not None for argument in (condition, replicate, design)):
            check_design = partial(
                _check_design,
                condition=condition,
                replicate=replicate,
                paired=paired,
                block=block,
                formula=design,
                reference=reference,
            )
            findings.attempt("design_invalid", check_design, adata, setup, contrasts, findings)
    return Preflight(table=findings.table)


def _check_design(
    adata: AnnData, setup: Setup, contrasts: Contrasts | None, findings: Findings, **arguments: Any
) -> None:
    segment = setup.furcation.segment
    design = read_design(
        adata,
        conditions=None,
        population=segment == 0,
        selected=segment >= 0,
        min_cells=MIN_CELLS,
        findings=findings,
        **arguments,
    )
    design_checks.run(
        design,
        read_hypotheses(design, contrasts, findings),
        walk=setup.fate_walk,
        segment=segment,
        anchor_codes=setup.anchor_codes,
        names=setup.furcation.fates,
        procedure=Procedure(),
        findings=findings,
    )

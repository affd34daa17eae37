"""The curves and tests of `tl.gene_trends`, as the tables that it stores."""

from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sccs_ext._analysis.conditions.design import Design
from sccs_ext._analysis.genes import paths
from sccs_ext._analysis.genes.scale import log_base, normalised_counts
from sccs_ext._core.genes.detection import often_detected
from sccs_ext._core.genes.differences import STRETCHES, Comparison, Samples, aligned_positions, weaker
from sccs_ext._core.genes.shapes import cluster_curves
from sccs_ext._core.genes.splines import Path
from sccs_ext._core.statistics.multiple_testing import ALPHA, benjamini_hochberg
from sccs_ext._exceptions import Refusal
from sccs_ext._inputs.columns import as_list
from sccs_ext._inputs.expression import Expression
from sccs_ext._store.fit import Fit
from sccs_ext._store.ledger import as_table
from sccs_ext._utils.findings import Findings, listed
from sccs_ext._utils.progress import progress
from sccs_ext._utils.threads import equal_blocks

_GENES_AT_ONCE = 2000


def fit_trends(
    fit: Fit,
    expression: Expression,
    wanted: np.ndarray,
    *,
    axis: str,
    n_splines: int,
    n_clusters: int,
    design: Design | None,
    rng: np.random.Generator,
    findings: Findings,
) -> dict[str, Any]:
    """Fit the `wanted` genes on the path to each fate, and compare the conditions of any `design`."""
    selected = fit.segment >= 0
    base = log_base(fit.adata, expression)
    branches = _branches(fit, axis, n_splines, design, findings)
    for values in progress("Trends", expression.blocks(selected, wanted), unit="block"):
        for first, last in equal_blocks(values.shape[1], _GENES_AT_ONCE):
            part = values[:, first:last]
            for branch in branches:
                branch.add(part)
            if design is not None:
                counts = normalised_counts(part, base)
                for comparison in chain.from_iterable(branch.comparisons for branch in branches):
                    comparison.add(counts)
    record = _record(branches, expression.genes[wanted], n_clusters, rng)
    if design is not None:
        record["differences"] = _differences(
            branches, expression.genes[wanted], design, findings, all_genes=bool(wanted.all())
        )
    return record


@dataclass(kw_only=True)
class _Branch:
    """The path to one fate, and what has been fitted on it so far."""

    fate: str
    path: Path
    points: np.ndarray
    comparisons: list[Comparison]
    parts: list[dict[str, np.ndarray]] = field(default_factory=list)

    def add(self, genes: sparse.csc_matrix) -> None:
        sums = self.path.sums(genes)
        curves = self.path.fit(sums, self.points)
        # Cells that hardly count on this path must not make a gene look common on it.
        counted = self.path.weight >= 0.1 * self.path.weight.max()
        count = (genes != 0).T @ counted.astype(float)
        self.parts.append(
            {
                "mean": curves.mean.astype(np.float32),
                "se": curves.se.astype(np.float32),
                "explained": curves.explained,
                "pvalue": self.path.test_change(sums),
                "detected": count / counted.sum(),
                "kept": often_detected(count, counted.sum()) & ~np.isnan(curves.explained),
            }
        )

    @property
    def kept(self) -> np.ndarray:
        """Mask of the genes that have a trend here."""
        return np.concatenate([part["kept"] for part in self.parts])

    def gathered(self, name: str) -> np.ndarray:
        return np.concatenate([part[name][part["kept"]] for part in self.parts])


def wanted_genes(expression: Expression, genes: Any) -> np.ndarray:
    """Mask of the genes that the user names, or of all."""
    if genes is None:
        return np.ones(len(expression.genes), bool)
    names = as_list(genes)
    if not names:
        raise Refusal("argument_invalid", "`genes` names no gene. Name some, or pass None for all.")
    for unknown in pd.Index(names).difference(expression.genes)[:1]:
        expression.place(unknown)
    return expression.genes.isin(names)


def _branches(fit: Fit, axis: str, n_splines: int, design: Design | None, findings: Findings) -> list[_Branch]:
    selected = fit.segment >= 0
    position = paths.position(fit, axis)[selected]
    branches = []
    for fate in fit.fates:
        weight = paths.path_weight(fit, fate)[selected]
        if path := paths.path_through(position, weight, n_splines):
            comparisons = [] if design is None else _comparisons(fit, path, design)
            branches.append(_Branch(fate=fate, path=path, points=paths.points_on(path), comparisons=comparisons))
    if lost := [fate for fate in fit.fates if fate not in [branch.fate for branch in branches]]:
        message = f"The path to {listed(lost)} has too few cells, or only one value of the ordering, for a trend. "
        message += "Use the whole AnnData, or a finer ordering."
        if not branches:
            raise Refusal("genes_untested", message)
        findings.add("genes_untested", "warning", message)
    return branches


def _comparisons(fit: Fit, path: Path, design: Design) -> list[Comparison]:
    """Set up two tests, at equal values of the ordering and at equal ranks. A gene must differ in both.

    The ordering is made from expression, so a shallower library or a change in other genes shifts it a little, and then
    steep genes differ at equal values. Ranks within each condition mend that, but mislead if one is truly further on.
    """
    selected = fit.segment >= 0
    samples = Samples(
        sample=design.sample[selected],
        condition=design.group,
        block=pd.factorize(design.samples["block"])[0],
    )
    # The axis that the curves are drawn on must not change a test.
    path = paths.path_through(fit.values("ordering")[selected], path.weight, path.n_splines) or path
    position = aligned_positions(path.x, fit.segment[selected], design.condition[selected])
    aligned = paths.path_through(position, path.weight, path.n_splines) or path
    return [Comparison(path, samples), Comparison(aligned, samples)]


def _record(branches: list[_Branch], genes: pd.Index, n_clusters: int, rng: np.random.Generator) -> dict[str, Any]:
    """The table, and the curves of its rows at each fate's points."""
    table = pd.concat([_describe(branch, genes, n_clusters, rng) for branch in branches], ignore_index=True)
    if table.empty:
        raise Refusal("genes_untested", "No gene varies and is detected often enough. Choose other genes or a `layer`.")
    points = [pd.DataFrame({"fate": branch.fate, "x": branch.points}) for branch in branches]
    curves = {name: as_table(np.vstack([branch.gathered(name) for branch in branches])) for name in ("mean", "se")}
    return {"table": table, "points": pd.concat(points), **curves}


def _describe(branch: _Branch, genes: pd.Index, n_clusters: int, rng: np.random.Generator) -> pd.DataFrame:
    mean = branch.gathered("mean").astype(float)
    pvalue = branch.gathered("pvalue")
    padj = benjamini_hochberg(pvalue)
    changes = (padj < ALPHA) & (np.ptp(mean, axis=1) > 0)
    cluster = np.zeros(len(mean), int)
    cluster[changes] = cluster_curves(mean[changes], n_clusters, rng)
    return pd.DataFrame(
        {
            "fate": branch.fate,
            "gene": genes[branch.kept],
            "peak": branch.points[mean.argmax(axis=1)],
            "amplitude": np.ptp(mean, axis=1),
            "change": mean[:, -1] - mean[:, 0],
            "explained": branch.gathered("explained"),
            "pvalue": pvalue,
            "padj": padj,
            "cluster": cluster,
            "detected": branch.gathered("detected"),
        }
    )


def _differences(
    branches: list[_Branch], genes: pd.Index, design: Design, findings: Findings, *, all_genes: bool
) -> pd.DataFrame:
    names = np.array(design.conditions, dtype=object)
    tables = []
    untested = []
    for branch in branches:
        by_value, by_rank = (each.test(branch.kept, most_unchanged=all_genes) for each in branch.comparisons)
        if by_value is None or by_rank is None:
            untested.append(branch.fate)
            continue
        found = weaker(by_value, by_rank)
        table = {
            "fate": branch.fate,
            "gene": genes[branch.kept],
            "contrast": names[found.later] + " - " + names[found.earlier],
            "stretch": np.array(STRETCHES, dtype=object)[found.stretch],
            "effect": found.effect,
            "pvalue": found.pvalue,
            "padj": benjamini_hochberg(found.pvalue),
            "log2fc_whole": found.log2fc_whole,
            "pvalue_whole": found.pvalue_whole,
            "padj_whole": benjamini_hochberg(found.pvalue_whole),
        }
        tables.append(pd.DataFrame(table).sort_values("pvalue", kind="stable"))
    if untested:
        message = f"The conditions cannot be compared on the path to {listed(untested)}: too few replicates have cells "
        message += "on it, or too few blocks hold several conditions. Add samples, or choose with `conditions=`."
        if not tables:
            raise Refusal("design_confounded", message)
        findings.add("design_confounded", "warning", message)
    return pd.concat(tables, ignore_index=True)

"""The tests of `tl.fate_genes`: between cells by a bootstrap, between replicates, or between clones."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sccs_ext._analysis.fit.refit import fitted_model, resampler
from sccs_ext._analysis.fit.stored_model import stored_steps
from sccs_ext._analysis.genes.covariates import read_covariates
from sccs_ext._analysis.genes.paths import position
from sccs_ext._analysis.genes.targets import Targets, fates_leaned_to
from sccs_ext._analysis.lineage.traces import day_codes
from sccs_ext._core.course.recalibration import MIN_CLONES
from sccs_ext._core.genes import association
from sccs_ext._core.genes.association import AdjustedScores, Effects
from sccs_ext._core.genes.detection import MIN_CELLS, often_detected
from sccs_ext._core.statistics.estimates import averaging
from sccs_ext._core.statistics.multiple_testing import benjamini_hochberg
from sccs_ext._exceptions import Missing, Refusal
from sccs_ext._inputs.expression import Expression
from sccs_ext._store.fit import Fit
from sccs_ext._store.ledger import as_table
from sccs_ext._utils.arguments import check_memory
from sccs_ext._utils.findings import Findings, listed
from sccs_ext._utils.progress import progress

_MIN_UNITS = 4


@dataclass(frozen=True, kw_only=True)
class GeneTest:
    """What all tests need. Each gives the record to store: the table, and what `enrichment` needs of any draws."""

    fit: Fit
    targets: Targets
    expression: Expression
    covariates: list[str]
    confidence: float
    findings: Findings

    def between_cells(self, cells: np.ndarray, *, n_draws: int, rng: np.random.Generator) -> dict[str, Any]:
        """Correlate over cells, and test against draws in which the score is computed again."""
        n_cells = int(cells.sum())
        _require_enough(n_cells, "cells")
        scores = self.targets.fitted_scores(self.fit)[cells]
        numeric, indicators = read_covariates(self.fit.adata, self.covariates, cells)
        models = association.adjust_cells(scores, _orderings(self.fit, cells), numeric, indicators)
        _require_enough(n_cells, "cells", models)
        fates = fates_leaned_to(self.fit, self.targets, cells, self.findings)
        residuals = None
        if _has_graph(self.fit, self.findings):
            check_memory("The draws", 4.0 * scores.size * len(models) * n_draws, "Lower `n_draws`.")
            draws = progress("Draws", self._draws(cells, n_draws, rng), total=n_draws)
            residuals = association.draw_residuals(models, draws, n_draws)
        effects = association.correlate_blocks(self._blocks(cells), models, residuals=residuals)
        record = self._tabulate(effects, fates, n_cells=n_cells, df=None)
        inference = "none (no graph)" if residuals is None else "bootstrap"
        return record | {"table": record["table"].assign(n=n_cells, inference=inference)}

    def between_replicates(self, sample: np.ndarray) -> dict[str, Any]:
        """The partial Spearman correlation of samples' means. `sample` is each cell's, or -1 if it takes no part."""
        cells = sample >= 0
        average = averaging(sample[cells])
        n_samples = average.shape[0]
        _require_enough(n_samples, "replicates")
        numeric, indicators = read_covariates(self.fit.adata, self.covariates, cells)
        model = association.adjust_ranks(
            scores=average @ self.targets.fitted_scores(self.fit)[cells],
            ordering=average @ self.fit.values("ordering")[cells],
            numeric=average @ numeric,
            indicators=average @ indicators,
        )
        _require_enough(n_samples, "replicates", [model])
        fates = fates_leaned_to(self.fit, self.targets, cells, self.findings)
        effects = association.correlate_blocks(self._blocks(cells), [model], average=average)
        record = self._tabulate(effects, fates, n_cells=int(cells.sum()), df=model.df)
        return {"table": record["table"].assign(n=n_samples, inference="replicates")}

    def between_clones(self, clone: np.ndarray, *, n_draws: int, rng: np.random.Generator) -> dict[str, Any]:
        """Correlate clones' mean expression with their sisters' fates. `clone` is -1 for a cell that takes no part.

        The shares are not ranked: a rank, like that of a sparse gene's mean, would rise with the size of the clone.
        """
        cells = clone >= 0
        if (n_clones := len(np.unique(clone[cells]))) < MIN_CLONES:
            found = f"Only {n_clones} clones have such a cell and a sister in a fate (on a course, of a later day)"
            raise Refusal("too_few", f"{found}, and {MIN_CLONES} are needed. Check the `population` and the barcodes.")
        average = averaging(pd.factorize(clone[cells])[0])
        numeric, indicators = read_covariates(self.fit.adata, self.covariates, cells)
        days = pd.get_dummies(day_codes(self.fit)[cells]).to_numpy()
        scores = average @ self.targets.fitted_scores(self.fit)[cells]
        models = association.adjust_cells(
            scores,
            [average @ self.fit.values("ordering")[cells]],
            numeric=np.column_stack([average @ numeric, average.getnnz(axis=1)]),
            indicators=average @ np.hstack([indicators, days]),
        )
        _require_enough(n_clones, "clones", models)
        draws = ((rng.exponential(size=n_clones), scores) for _ in range(n_draws))
        residuals = association.draw_residuals(models, draws, n_draws)
        effects = association.correlate_blocks(self._blocks(cells), models, residuals=residuals, average=average)
        # Draws are too sure that a rare gene avoids a rare fate, and the t test that it marks one. Both must agree.
        assert effects.spread is not None
        spread = np.maximum(effects.spread, np.sqrt((1 - effects.effect**2) / models[0].df))
        effect = np.where(np.count_nonzero(scores, axis=0) < MIN_CELLS, np.nan, effects.effect)
        effects = replace(effects, effect=effect, spread=spread)
        record = self._tabulate(effects, self.targets.fates, n_cells=int(cells.sum()), df=None)
        return record | {"table": record["table"].assign(n=n_clones, inference="clones")}

    def _blocks(self, cells: np.ndarray) -> Iterator[sparse.csc_matrix]:
        yield from progress("Genes", self.expression.blocks(cells), unit="block")

    def _draws(
        self, cells: np.ndarray, n_draws: int, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """These cells' weights in each draw of a Bayesian bootstrap (Rubin 1981), and their scores under them."""
        metric = self.targets.metric.key
        trace = self.targets.trace
        score = resampler(self.fit, metric) if trace is None else partial(trace.resampled, fitted_model(self.fit))
        for _ in range(n_draws):
            weight = rng.exponential(size=len(cells))
            values = score(weight)[metric].reshape(len(cells), -1)
            yield weight[cells], self.targets.scores(values[cells])

    def _tabulate(self, effects: Effects, fates: list[str], *, n_cells: int, df: int | None) -> dict[str, Any]:
        """Test the effects, by a t test with `df` degrees of freedom or else against any draws."""
        targets = self.targets
        testable = often_detected(effects.count, n_cells)[:, None] & ~np.isnan(effects.effect).any(axis=1)
        tables = []
        draws: dict[str, list[np.ndarray]] = {"effects": [], "deviations": []}
        for fate in fates:
            column = targets.fates.index(fate)
            genes = np.flatnonzero(testable[:, column])
            genes = genes[np.argsort(-effects.effect[genes, 0, column], kind="stable")]
            effect = effects.effect[genes, :, column]
            test = dict.fromkeys(["ci_low", "ci_high", "pvalue"], np.full(len(genes), np.nan))
            if df is not None:
                test = association.correlation_test(effect[:, 0], df, self.confidence)
            elif effects.spread is not None and effects.deviations is not None:
                n_draws = effects.deviations.shape[-1]
                test = association.bootstrap_test(effect, effects.spread[genes, :, column], n_draws, self.confidence)
                draws["effects"].append(effect.astype(np.float32))
                draws["deviations"].append(effects.deviations[genes, column])
            table = pd.DataFrame({"fate": fate, "gene": self.expression.genes[genes], "effect": effect[:, 0], **test})
            table["padj"] = benjamini_hochberg(table["pvalue"])
            table["detected"] = effects.count[genes] / n_cells
            table["rank"] = np.arange(len(table)) + 1
            if versus := targets.versus(fate):
                table.insert(1, "versus", versus)
            tables.append(table)
        empty = [targets.metric.label(fate or None) for fate, table in zip(fates, tables, strict=True) if table.empty]
        if empty:
            message = (
                f"No gene could be tested for {listed(empty)}: the score does not vary once adjusted or rests on too "
                "few clones, or no gene is detected often enough. Choose another metric, population or layer."
            )
            if len(empty) == len(tables):
                raise Refusal("genes_untested", message)
            self.findings.add("genes_untested", "warning", message)
        stored = {name: as_table(np.concatenate(parts)) for name, parts in draws.items() if parts}
        return {"table": pd.concat(tables, ignore_index=True), **stored}


def _require_enough(count: int, units: str, models: Sequence[AdjustedScores] = ()) -> None:
    if count < _MIN_UNITS or any(model.df < 1 for model in models):
        raise Refusal(
            "too_few",
            f"{count} {units} are too few to adjust for the ordering and covariates. Add {units}, or drop covariates. "
            "A categorical covariate counts as groups; if it holds numbers, convert it with `.astype(float)`.",
        )


def _orderings(fit: Fit, cells: np.ndarray) -> list[np.ndarray]:
    """The two senses in which cells of different fates can be equally far along.

    An ordering often runs faster in one fate, so that at equal values genes of mere maturity differ between fates.
    Ranks within each fate mend that, but mislead if one fate truly comes later. A gene must hold under both.
    """
    ordering = fit.values("ordering")[cells]
    segments = np.unique(fit.segment[cells])
    if len(segments) == 1 or segments[0] < 0:
        return [ordering]
    return [position(fit, "rank")[cells], ordering]


def _has_graph(fit: Fit, findings: Findings) -> bool:
    reason = "The cells were subset or reordered after the fit"
    if fit.intact:
        reason = "The fit's graph was removed"
        with suppress(Missing):
            fit.graph()
            if fit.is_guided:
                stored_steps(fit)
            return True
    findings.add(
        "genes_without_graph",
        "warning",
        f"{reason}, so the genes have effects and ranks but no p-values. For those, use the whole AnnData and choose "
        f"cells with `population`, or run `sccs.tl.{fit.mode}` again.",
    )
    return False

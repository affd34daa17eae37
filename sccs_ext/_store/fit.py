"""A stored fit, as tools and views use it: its metrics, populations, colours and later results."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from sccs_ext._core.fate.anchors import QUANTILE, AnchorRule
from sccs_ext._core.fate.scores import Thresholds, upstream_cells
from sccs_ext._core.markov.graph import Graph
from sccs_ext._exceptions import Missing, Refusal
from sccs_ext._inputs.cell_sets import read_cells
from sccs_ext._inputs.columns import as_list, categories, locate
from sccs_ext._store import ledger as store
from sccs_ext._store import staleness
from sccs_ext._store.colors import segment_colors, without_grey_fates
from sccs_ext._store.ledger import read_table
from sccs_ext._store.metrics import FUTURE, SHARE, Metric, metrics_of, parse_metric
from sccs_ext._store.migrations.fit import derived_baseline
from sccs_ext._store.stored_fit import StoredFit
from sccs_ext._utils.findings import listed, suggestion


class Fit(StoredFit):
    """The fit under `key`, for the cells that the AnnData has now. `result` picks among several results of a tool."""

    @classmethod
    def if_any(cls, adata: AnnData, key: str) -> Self | None:
        """The fit, for a tool that also works without one."""
        try:
            return cls(adata, key)
        except Refusal as refusal:
            if refusal.code in ("fit_missing", "result_mixed"):
                return None
            raise

    @classmethod
    def current(cls, adata: AnnData, key: str, *, mode: str | None = None, result: str | None = None) -> Self:
        """The fit, for a tool that builds on it. One whose inputs have changed since is refused."""
        fit = cls(adata, key, mode=mode, result=result)
        fit.require_current()
        return fit

    @cached_property
    def changes(self) -> list[str]:
        """Which of the fit's inputs have changed since, in words."""
        return staleness.changes(self)

    def require_current(self) -> None:
        """Refuse a fit that its inputs would no longer give."""
        if self.changes:
            raise Refusal(
                "result_stale",
                f"The fit {self.key!r} is out of date: {', and '.join(self.changes)} since. "
                f"Run `sccs.tl.{self.tool}` again.",
            )

    def output(self, tool: str, key_added: str | None) -> store.Output:
        """Where a tool that builds on the fit plans its result. A bad name is refused now, before the work."""
        output = store.Output(key=self.key, tool=tool, key_added=key_added)
        output.check_name(self.results)
        return output

    @property
    def segment_labels(self) -> pd.Categorical:
        """`segment` by name, with a label for the other cells too."""
        return pd.Categorical.from_codes(self.segment % (len(self.segments) + 1), [*self.segments, "(not selected)"])

    @cached_property
    def anchor_codes(self) -> np.ndarray:
        """The outcome that each cell anchors, or -1."""
        return (
            self.codes("anchor", self.outcome_names) if self.mode == FUTURE else np.full(self.adata.n_obs, -1, np.int16)
        )

    @property
    def given(self) -> np.ndarray:
        """`anchor_codes`, for the anchors that no later tool chooses again: the user's, and the competing ones."""
        anchors = self.anchors
        fixed = np.flatnonzero((anchors["chosen_by"] == "user") | (anchors["kind"] == "competing"))
        return np.where(np.isin(self.anchor_codes, fixed), self.anchor_codes, -1)

    @property
    def anchor_rule(self) -> AnchorRule:
        """How the fit chose late cells, or would have."""
        stratum = self.values("stratum") if "stratum" in self.names else np.zeros_like(self.segment)
        return AnchorRule(
            segment=self.segment,
            stratum=stratum,
            given=self.given,
            quantile=QUANTILE if self.params.anchor_quantile is None else self.params.anchor_quantile,
            min_cells=self.params.min_anchor_cells,
        )

    @property
    def takes_cores(self) -> bool:
        """Whether any fate's anchors are its whole core, and not its late cells or the user's."""
        return self.tool == FUTURE and bool((self.anchors["chosen_by"][: len(self.fates)] == "label").any())

    @property
    def late(self) -> np.ndarray:
        """Mask of the cells at the end of each fate."""
        return (self.anchor_rule.late(self.values("ordering")) if self.takes_cores else self.anchor_codes) >= 0

    @property
    def is_guided(self) -> bool:
        """Whether the probabilities come from a walk on the neighbour graph, and not from the unguided one."""
        return self.mode == FUTURE and self.model.settings.on_neighbours

    @property
    def walked(self) -> np.ndarray:
        """The probabilities of all outcomes before any factors."""
        if f"obsm.{self.key}_walked" not in self.stored:
            return self.matrix("probability", self.outcome_names)
        return np.asarray(self._stored("obsm", f"{self.key}_walked"), dtype=float)

    @property
    def has_flux(self) -> bool:
        """Whether there was a velocity or a transition matrix, for SOF and the display diagnostics."""
        return self.source.directed

    @property
    def upstream(self) -> np.ndarray:
        """Mask of the earliest root cells."""
        guide = self.values("guide") if "guide" in self.names else None
        return upstream_cells(self.segment, self.values("ordering"), guide)

    @property
    def baseline(self) -> np.ndarray:
        """The CFA that those cells share."""
        return np.asarray(self.record["baseline"]) if "baseline" in self.record else derived_baseline(self)

    @property
    def thresholds(self) -> Thresholds:
        """What a cell had to reach to count as committed."""
        if self.mode != FUTURE:
            return Thresholds()
        least = {
            name: getattr(self.params, f"{name}_threshold")
            for name in ("reach", "specificity", "priming", "probability")
        }
        return Thresholds(**least, among_outcomes=bool(self.record["priming_among_outcomes"]))

    @property
    def star_step(self) -> np.ndarray:
        """The expected move on the star in one step."""
        self.require_walk()
        return np.asarray(self._stored("obsm", f"{self.key}_star_step"))

    @property
    def share(self) -> str:
        """The metric that splits a cell's lean among the fates."""
        return SHARE[self.mode]

    @cached_property
    def colors(self) -> dict[str, str]:
        """Colours of the segments: the dataset's, if it has set any since the fit."""
        colors = dict(zip(self.segments, self.record["segments"]["color"], strict=True))
        groupby = self.params.groupby
        if f"{groupby}_colors" in self.adata.uns and groupby in self.adata.obs:
            colors |= segment_colors(self.adata, groupby, categories(self.adata.obs[groupby]), self.members)
        return without_grey_fates(colors, self.fates)

    def metric(self, name: str) -> tuple[Metric, str | None]:
        """The metric, and perhaps the fate, that a name stands for."""
        if (found := self.find_metric(name)) is None:
            known = [word for metric in metrics_of(self.mode) for word in (metric.key, *metric.aliases)]
            known += [f"{self.share}_{fate}" for fate in self.fates]
            raise Missing("feature_unknown", f"The fit {self.key!r} has no metric {name!r}. {suggestion(name, known)}")
        return found

    def find_metric(self, name: str) -> tuple[Metric, str | None] | None:
        """As `metric`, but None for a name that is no metric."""
        return parse_metric(self.shown_name(name), self.mode, self.fates)

    def shown_name(self, name: str) -> str:
        """A name as `get.cells` has it, if it is that of one of the fit's `obs` columns."""
        return next((shown for shown, at in self._places.items() if (at.slot, at.key) == ("obs", name)), str(name))

    def measures(self, metrics: Any = None) -> list[tuple[Metric, str | None]]:
        """Metrics by any of their names, or all, with those of the fates spelt out fate by fate."""
        named = [(m, None) for m in metrics_of(self.mode)] if metrics is None else map(self.metric, as_list(metrics))
        pairs = [(m, f) for m, fate in named for f in (self.fates if m.per_fate and fate is None else [fate])]
        if not pairs:
            raise Refusal("feature_unknown", "No metric was named. Name at least one, or pass None for all.")
        return list(dict.fromkeys(pairs))

    def measure(self, metric: Metric, fate: str | None) -> np.ndarray:
        """The per-cell values of one of `measures`."""
        return self.values(metric.column(fate))

    def pick_fates(self, fates: Any) -> list[str]:
        """The fates that the user names, or all."""
        picked = []
        for name in self.fates if fates is None else as_list(fates):
            if (place := locate(name, self.fates)) is None:
                raise Missing("label_unknown", f"{name!r} is not a fate of this fit. {suggestion(name, self.fates)}")
            picked.append(self.fates[place])
        return picked

    def population(self, spec: Any, role: str = "population") -> tuple[np.ndarray, str]:
        """A mask and its description, from "root", "selected", "all", fates, labels, cell names or a mask."""
        spec = self.segments[0] if spec is None else spec
        items = [] if isinstance(spec, np.ndarray | pd.Series) else as_list(spec)
        named = len(items) <= len(self.segments) and all(isinstance(item, str) for item in items)
        if items and named and set(items) <= set(self.segments):
            mask = np.isin(self.segment, [self.segments.index(item) for item in items])
        elif items in (["selected"], ["all"]):
            mask = self.segment >= (0 if items == ["selected"] else -1)
        else:
            labels = self.adata.obs.get(self.params.groupby, self.column("segment"))
            mask = read_cells(self.adata, spec, categories(labels), role)
        if self.transferred:  # cells that are unlike the reference have no values
            mask = mask & (self.values("misfit") <= 1)
            if not mask.any():
                raise Refusal("cells_invalid", "None of these cells is like the reference's. See `get.findings`.")
        if not mask.any():
            raise Refusal("cells_invalid", f"No cells of {listed(items)} are left in this AnnData. Use the whole one.")
        return mask, ", ".join(items) if items and named else f"{mask.sum():,} chosen"

    def result_names(self, tool: str) -> list[str]:
        """The names of a tool's results: the default first, and the others sorted."""
        names = [name for name, result in self.results.items() if result["tool"] == tool]
        return sorted(names, key=lambda name: (name != tool, name))

    def result_name(self, tool: str) -> str:
        """Which of a tool's results is meant: the one that was chosen, else the default, else the only one."""
        names = self.result_names(tool)
        if not names:
            raise Missing("fit_missing", f"The fit {self.key!r} has no such result yet. Run `sccs.tl.{tool}` first.")
        if self.chosen in names:
            return str(self.chosen)
        if self.chosen is None and (names[0] == tool or len(names) == 1):
            return names[0]
        problem = "several results" if self.chosen is None else f"no result {self.chosen!r}"
        raise Missing("fit_missing", f"`sccs.tl.{tool}` has {problem} in {self.key!r}. Pass `result=` {listed(names)}.")

    def result(self, tool: str) -> Mapping[str, Any]:
        """What a tool that builds on the fit has stored."""
        return self.results[self.result_name(tool)]

    def result_values(self, tool: str, name: str) -> np.ndarray:
        """One of that tool's numeric per-cell columns."""
        return self.values(store.result_prefix(tool, self.result_name(tool)) + name)

    def table(self, tool: str, name: str = "table") -> pd.DataFrame:
        """A copy of one of that tool's tables."""
        return read_table(self.result(tool)[name])

    def has(self, tool: str) -> bool:
        """Whether that tool has run on this fit."""
        return bool(self.result_names(tool))

    def require_intact(self) -> None:
        """Refuse cells that were subset or reordered after the fit, or were never in it."""
        self.require_walk()
        if not self.intact:
            raise Refusal(
                "graph_stale",
                f"The cells were subset or reordered after the fit {self.key!r}, and this tool needs its whole graph. "
                f"Run it before subsetting, or run `sccs.tl.{self.mode}` again on these cells.",
            )

    def graph(self) -> Graph:
        """The graph that the fit was made on."""
        self.require_intact()
        self.require_current()
        return self.present_graph

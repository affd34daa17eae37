"""Reading a stored fit."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sccs_ext._core.fate.scores import STATUSES
from sccs_ext._core.markov.graph import Graph
from sccs_ext._data.findings import listed, suggestion
from sccs_ext._data.inputs.cell_sets import read_cells
from sccs_ext._data.inputs.columns import as_list, categories, locate
from sccs_ext._data.inputs.graph import find_graph
from sccs_ext._data.results.metrics import FUTURE, INSTANT, SHARE, Metric, metrics_of, parse_metric
from sccs_ext._data.results.palette import segment_colors
from sccs_ext._data.results.provenance import cells_fingerprint
from sccs_ext._data.results.store import plain, read_record, read_slot, read_table, records
from sccs_ext._exceptions import Missing, Refusal

if TYPE_CHECKING:
    from anndata import AnnData


class Fit:
    """The fit under `key`, for the cells that the AnnData has now."""

    def __init__(self, adata: AnnData, key: str, *, mode: str | None = None) -> None:
        self.adata = adata
        self.key = key
        self.record = read_record(adata, key, (mode,) if mode else (FUTURE, INSTANT))
        self.mode = str(self.record["mode"])
        self.params = plain(self.record["params"])
        self.segments: list[str] = list(self.record["segments"]["segment"])
        self.fates = self.segments[1:]
        self.outcome_names: list[str] = [*self.fates, *self.params.get("competing", [])]
        self._places = {row.name: row for row in self.record["ledger"].itertuples() if row.name}

    @classmethod
    def if_any(cls, adata: AnnData, key: str) -> Fit | None:
        """The fit, for a tool that also works without one."""
        return cls(adata, key) if dict(records(adata)).get(key, {}).get("mode") in (FUTURE, INSTANT) else None

    @property
    def names(self) -> list[str]:
        """The per-cell results, by the names that `get.cells` gives them."""
        return list(self._places)

    def column(self, name: str) -> pd.Series:
        """One per-cell result."""
        place = self._places[name]
        return self._stored(place.slot, place.key)[place.field] if place.field else self._stored(place.slot, place.key)

    def values(self, name: str) -> np.ndarray:
        """One numeric per-cell result."""
        return self.column(name).to_numpy(dtype=float)

    def matrix(self, stem: str, labels: list[str] | None = None) -> np.ndarray:
        """A result that has a column for each fate, or for each of `labels`."""
        return np.column_stack([self.values(f"{stem}_{label}") for label in labels or self.fates])

    def codes(self, name: str, labels: list[str]) -> np.ndarray:
        """A categorical result as positions in `labels`. Subsetting drops categories, so its own codes will not do."""
        return categories(self.column(name)).set_categories(labels).codes.astype(np.int16)

    @cached_property
    def segment(self) -> np.ndarray:
        """0 for root cells, 1 to K for the fates, -1 for the rest."""
        return self.codes("segment", self.segments)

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
        """`anchor_codes`, for the anchors that the user chose."""
        by_user = np.flatnonzero(self.record["anchors"]["chosen_by"] == "user")
        return np.where(np.isin(self.anchor_codes, by_user), self.anchor_codes, -1)

    @property
    def star(self) -> np.ndarray:
        """Display coordinates."""
        return np.asarray(self._stored("obsm", f"X_{self.key}_star"))

    @property
    def star_step(self) -> np.ndarray:
        """The expected move on the star in one step."""
        return np.asarray(self._stored("obsm", f"{self.key}_star_step"))

    @property
    def share(self) -> str:
        """The metric that splits a cell's lean among the fates."""
        return SHARE[self.mode]

    @cached_property
    def colors(self) -> dict[str, str]:
        """Colours of the segments: the dataset's, if it has set any since the fit."""
        colors = dict(zip(self.segments, self.record["segments"]["color"], strict=True))
        groupby = self.params["groupby"]
        if f"{groupby}_colors" in self.adata.uns and groupby in self.adata.obs:
            members = self.record["labels"].groupby("segment", sort=False)["label"].agg(list).to_dict()
            colors |= segment_colors(self.adata, groupby, categories(self.adata.obs[groupby]), members)
        return colors

    def metric(self, name: str) -> tuple[Metric, str | None]:
        """The metric, and perhaps the fate, that a name stands for."""
        if (found := self.find_metric(name)) is None:
            known = [word for metric in metrics_of(self.mode) for word in (metric.key, *metric.aliases)]
            known += [f"{self.share}_{fate}" for fate in self.fates]
            raise Missing("metric_unknown", f"The fit {self.key!r} has no metric {name!r}. {suggestion(name, known)}")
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
            raise Refusal("metric_unknown", "No metric was named. Name at least one, or pass None for all.")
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
            labels = self.adata.obs.get(self.params["groupby"], self.column("segment"))
            mask = read_cells(self.adata, spec, categories(labels), role)
        if not mask.any():
            raise Refusal("cells_invalid", f"No cells of {listed(items)} are left in this AnnData. Use the whole one.")
        return mask, ", ".join(items) if items and named else f"{mask.sum():,} chosen"

    def result(self, tool: str) -> Mapping[str, Any]:
        """What a tool that builds on the fit has stored."""
        if not self.has(tool):
            raise Missing("fit_missing", f"The fit {self.key!r} has no such result yet. Run `sccs.tl.{tool}` first.")
        return self.record["results"][tool]

    def table(self, tool: str, name: str = "table") -> pd.DataFrame:
        """A copy of one of that tool's tables."""
        return read_table(self.result(tool)[name])

    def has(self, tool: str) -> bool:
        """Whether that tool has run on this fit."""
        return tool in self.record.get("results", {})

    @property
    def intact(self) -> bool:
        """Whether the cells are those of the fit, in the same order."""
        return cells_fingerprint(self.star, self.codes("status", list(STATUSES))) == self.record["cells_fingerprint"]

    def require_intact(self) -> None:
        """Refuse cells that were subset or reordered after the fit."""
        if not self.intact:
            raise Refusal(
                "graph_stale",
                f"The cells were subset or reordered after the fit {self.key!r}, and this tool needs its whole graph. "
                f"Run it before subsetting, or run `sccs.tl.{self.mode}` again on these cells.",
            )

    def graph(self) -> Graph:
        """The graph that the fit was made on."""
        self.require_intact()
        graph = find_graph(self.adata, self.params.get("transition"), self.params["vkey"]).graph
        if graph.fingerprint != self.record["graph"]["fingerprint"]:
            raise Refusal("graph_stale", f"The graph has changed since the fit. Run `sccs.tl.{self.mode}` again.")
        return graph

    def _stored(self, slot: str, key: str) -> Any:
        return read_slot(self.adata, slot, key, self.mode)

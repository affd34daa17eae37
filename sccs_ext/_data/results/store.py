"""Writing results, and the ledger that lets a later run remove exactly what an earlier one wrote.

``uns[key]["ledger"]`` has a row for each thing written: the `tool` that wrote it, its `slot`, the `key` in that slot,
the `field` if it is a column of an `obsm` table, and the `name` under which `get.cells` shows it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sccs_ext._data.findings import listed
from sccs_ext._exceptions import Missing, Refusal

if TYPE_CHECKING:
    from anndata import AnnData

FORMAT_VERSION = 1
FIT = "fit"
# Paths in h5ad and zarr, on any file system, cannot hold these.
_UNSAFE = re.compile(r'[/\\:*?"<>|\x00-\x1f]|^[._]|[. ]$|^zarr\.json$')
_LEDGER = ["tool", "slot", "key", "field", "name"]


def safe_names(names: Iterable[str]) -> list[str]:
    """Names that can be stored, and that differ even in lower case. Those that are fine stay as they are."""
    names = list(names)
    taken = set()
    safe = {}
    for name in sorted(names, key=lambda name: bool(_UNSAFE.search(name))):
        stem = candidate = _UNSAFE.sub("-", name)[:60] if _UNSAFE.search(name) or len(name.encode()) > 180 else name
        count = 1
        while candidate.casefold() in taken:
            count += 1
            candidate = f"{stem}-{count}"
        taken.add(candidate.casefold())
        safe[name] = candidate
    return [safe[name] for name in names]


def records(adata: AnnData) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """The key and record of every result that has its own entry in `uns`."""
    for key, record in adata.uns.items():
        if isinstance(record, Mapping) and "format_version" in record and "ledger" in record:
            yield key, record


def read_record(adata: AnnData, key: str, modes: tuple[str, ...]) -> Mapping[str, Any]:
    """The record under `key`, which one of the tools `modes` must have written."""
    found = {name: record for name, record in records(adata) if record.get("mode") in modes}
    if key not in found:
        others = f", or pass `key=` {listed(found)}" if found else ""
        raise Missing("fit_missing", f"There is no result of `sccs.tl.{modes[0]}` under {key!r}. Run it first{others}.")
    if found[key]["format_version"] > FORMAT_VERSION:
        raise Refusal("fit_newer", f"uns[{key!r}] was saved by a newer sccs-ext. Upgrade to read it.")
    return found[key]


def read_slot(adata: AnnData, slot: str, key: str, tool: str) -> Any:
    """Something that `tool` wrote."""
    if key not in getattr(adata, slot):
        raise Missing("fit_missing", f"{slot}[{key!r}] was removed. Run `sccs.tl.{tool}` again.")
    return getattr(adata, slot)[key]


def written_columns(adata: AnnData) -> set[str]:
    """The `obs` columns that belong to any fit."""
    return {name for _, record in records(adata) for name in record["ledger"]["key"][record["ledger"]["slot"] == "obs"]}


def check_name(name: str) -> None:
    """Refuse a key that h5ad or zarr could not store, or that would overwrite a graph."""
    if not isinstance(name, str) or not name or _UNSAFE.search(name):
        raise Refusal("argument_invalid", f"`key_added` must be a plain name such as 'sccs', not {name!r}.")
    if name in ("distances", "connectivities", "velocity") or name.endswith(("_graph", "_graph_neg")):
        raise Refusal("argument_invalid", f"The name {name!r} is scanpy's or scVelo's. Choose another `key_added`.")


def check_writable(adata: AnnData, copy: bool = False) -> None:
    """Refuse the one kind of AnnData that takes no new annotations."""
    if adata.is_view and adata.isbacked and not copy:
        raise Refusal("argument_invalid", "A view of a backed file cannot be written to. Call `.to_memory()` first.")


def check_key(adata: AnnData, key: str, mode: str) -> None:
    """Refuse a key whose `uns` entry is anything but an earlier result of the same kind."""
    check_name(key)
    if key in adata.uns and dict(records(adata)).get(key, {}).get("mode") != mode:
        raise Refusal("argument_invalid", f"uns[{key!r}] holds something else. Choose another `key_added`.")


def destination(adata: AnnData, copy: bool) -> AnnData:
    """The AnnData to write to: a copy, or the user's own, made actual if it is a view."""
    check_writable(adata, copy)
    if copy:
        return adata.to_memory(copy=True) if adata.isbacked else adata.copy()
    if adata.is_view:
        adata.obs = adata.obs.copy()
    return adata


@dataclass(kw_only=True)
class Output:
    """What one run of a tool will write under `key`. Nothing changes until `commit`."""

    key: str
    tool: str = FIT
    entries: list[tuple[str, str, Any]] = field(default_factory=list)
    ledger: list[tuple[str, str, str, str, str]] = field(default_factory=list)

    def put(self, slot: str, key: str, value: Any, name: str = "") -> None:
        """Plan one entry of `obs`, `obsm`, `obsp` or `uns`."""
        self.entries.append((slot, key, value))
        self.ledger.append((self.tool, slot, key, "", name))

    def claim(self, slot: str, key: str) -> None:
        """Have the next run remove an entry that others derive from this one, such as scVelo's arrows for a basis."""
        self.ledger.append((self.tool, slot, key, "", ""))

    def column(self, name: str, values: Any) -> None:
        """Plan a per-cell column."""
        self.put("obs", f"{self.key}_{name}", values, name)

    def columns(self, stem: str, labels: list[str], values: np.ndarray) -> None:
        """Plan a per-cell column for each label."""
        for label, safe, part in zip(labels, safe_names(labels), values.T, strict=True):
            self.put("obs", f"{self.key}_{stem}_{safe}", part, f"{stem}_{label}")

    def frame(self, stem: str, labels: list[str], values: np.ndarray, *, shown: bool = True) -> None:
        """Plan a labelled table in `obsm`; `get.cells` leaves it out unless it is `shown`."""
        key = f"{self.key}_{stem}"
        fields = safe_names(labels)
        self.entries.append(("obsm", key, pd.DataFrame(values, columns=fields, copy=True)))
        for label, safe in zip(labels, fields, strict=True):
            self.ledger.append((self.tool, "obsm", key, safe, f"{stem}_{label}" if shown else ""))

    def commit(self, adata: AnnData, record: dict[str, Any], *, copy: bool = False) -> AnnData | None:
        """Replace this tool's earlier output, and results that are `built_on` it. A new fit replaces everything."""
        stored = dict(records(adata))
        old = stored.get(self.key, {})
        before = old.get("ledger", pd.DataFrame(columns=_LEDGER))
        results = old.get("results", {})
        replaced = [self.tool, *(tool for tool, result in results.items() if result.get("built_on") == self.tool)]
        gone = before["tool"].isin(replaced) | (self.tool == FIT)
        ledger = pd.DataFrame([*before[~gone].itertuples(index=False), *self.ledger], columns=_LEDGER)
        self._check_collisions(ledger, {key: other["ledger"] for key, other in stored.items() if key != self.key})
        if self.tool == FIT:
            record = {"format_version": FORMAT_VERSION, **storable(record)}
        else:
            kept = {tool: result for tool, result in results.items() if tool not in replaced}
            record = {**old, "results": {**kept, self.tool: storable(record)}}

        adata = destination(adata, copy)
        for slot, key in set(zip(before["slot"][gone], before["key"][gone], strict=True)):
            if key in getattr(adata, slot):
                del getattr(adata, slot)[key]
            if slot == "obs":
                adata.uns.pop(f"{key}_colors", None)
        for key, other in stored.items():
            if self.tool == FIT and other.get("built_on") == self.key:
                del adata.uns[key]
        for slot, key, value in self.entries:
            getattr(adata, slot)[key] = value.set_axis(adata.obs_names) if isinstance(value, pd.DataFrame) else value
        adata.uns[self.key] = {**record, "ledger": storable(ledger)}
        return adata if copy else None

    def _check_collisions(self, ledger: pd.DataFrame, others: dict[str, pd.DataFrame]) -> None:
        names = ledger["name"][ledger["name"] != ""]
        if names.duplicated().any():
            raise Refusal(
                "argument_invalid",
                f"Two results would both be called {names[names.duplicated()].iloc[0]!r}. "
                "Fit again with that fate renamed, by giving `fates` as a mapping.",
            )
        ours = {(slot, key) for slot, key, _ in self.entries}
        for other, theirs in others.items():
            if shared := ours & set(zip(theirs["slot"], theirs["key"], strict=True)):
                raise Refusal(
                    "argument_invalid",
                    f"{min(shared)[1]!r} belongs to the fit {other!r}. Choose a `key_added` that does not overlap it.",
                )


def storable(value: Any) -> Any:
    """A value in the plain types that h5ad and zarr keep, on every supported stack. Entries of None are left out."""
    if isinstance(value, Mapping):
        return {key: storable(item) for key, item in value.items() if item is not None}
    if isinstance(value, pd.DataFrame):
        columns = {name: column.to_numpy() for name, column in value.items()}
        # Text is kept as objects, which every supported anndata can write.
        return pd.DataFrame(
            {name: pd.Series(values, dtype=values.dtype, copy=True) for name, values in columns.items()}
        )
    if isinstance(value, list | tuple):
        array = np.asarray(value)
        return array.astype(object) if array.dtype.kind == "U" else array
    return value


def plain(value: Any) -> Any:
    """A stored value as ordinary Python, and so the same before and after a reload. Tables are copied."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, pd.DataFrame):
        return pd.DataFrame(
            {name: column.tolist() if column.dtype.kind == "O" else column.to_numpy() for name, column in value.items()}
        )
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def read_table(stored: pd.DataFrame) -> pd.DataFrame:
    """A copy of a stored table. A row without a fate is stored with an empty one, and read with a missing one."""
    table = plain(stored)
    return table.assign(fate=table["fate"].where(table["fate"] != "")) if "fate" in table else table

"""Writing results, and the ledger that lets a later run remove exactly what an earlier one wrote.

``uns[key]["ledger"]`` has a row for each thing written: the `result` that it is part of, its `slot`, the `key` in that
slot, the `field` if it is a column of an `obsm` table, and the `name` under which `get.cells` shows it.

``obsm[f"{key}_stored"]`` is what we read per-cell results from, since users edit `obs` for their figures. It has a
column "<slot>.<key>" for each per-cell entry of the ledger: the values of an `obs` column, and a mere mark for the
others. So it also tells what is ours after concatenation has dropped `uns`.
"""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from sccs_ext._exceptions import Missing, Refusal
from sccs_ext._inputs.columns import require_in_memory
from sccs_ext._store import slots
from sccs_ext._store.comparing import same_record, same_value
from sccs_ext._store.dependencies import Input, input_table, row_fingerprints
from sccs_ext._store.migrations import upgrade
from sccs_ext._store.migrations.columns import places_by_name
from sccs_ext._store.migrations.upgrade import FORMAT_VERSION, writer
from sccs_ext._store.names import check_name as check_name
from sccs_ext._store.names import safe_names as safe_names
from sccs_ext._store.provenance import versions
from sccs_ext._store.slots import Place
from sccs_ext._store.slots import check_writable as check_writable
from sccs_ext._store.slots import destination as destination
from sccs_ext._utils.findings import Findings, listed

FIT = "fit"
_LEDGER = ["result", "slot", "key", "field", "name"]
_PER_CELL = ("obs", "obsm", "obsp")
# The default names of the results that build on a fit.
_TOOLS = (
    *("sensitivity", "fate_genes", "fate_markers", "enrichment", "compare_conditions"),
    *("state_assignment", "fate_uncertainty", "gene_trends", "decisions", "ancestors", "descendants", "screen"),
)


def _is_record(value: Any) -> bool:
    return isinstance(value, Mapping) and "format_version" in value and ("ledger" in value or "mode" in value)


def records(adata: AnnData) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """The key and record, in today's format, of every result that has its own entry in `uns`."""
    for key, record in adata.uns.items():
        if _is_record(record) and "ledger" in record:
            yield key, upgrade.migrated(record)


def read_record(adata: AnnData, key: str, modes: tuple[str, ...]) -> Mapping[str, Any]:
    """The record under `key`, which one of the tools `modes` must have written."""
    require_in_memory(adata)
    found = {name: record for name, record in adata.uns.items() if _is_record(record) and record.get("mode") in modes}
    if key not in found:
        others = f", or pass `key=` {listed(found)}" if found else ""
        raise Missing("fit_missing", f"There is no result of `sccs.tl.{modes[0]}` under {key!r}. Run it first{others}.")
    if found[key]["format_version"] > FORMAT_VERSION:
        raise Refusal("fit_newer", f"uns[{key!r}] was saved by a newer sccs-ext. Upgrade to read it.")
    if "ledger" not in found[key]:
        raise mixed(key, found[key]["mode"])
    return upgrade.migrated(found[key])


def mixed(key: str, tool: str) -> Refusal:
    """The refusal for cells that were put together from several results."""
    return Refusal(
        "result_mixed",
        f"These cells do not all come from one run under {key!r}, as happens when samples are concatenated, so their "
        f"scores cannot be read together. Run `sccs.tl.{tool}` on the joined cells.",
    )


def edited(evidence: str, tool: str) -> Refusal:
    """The refusal for a result that was changed by hand."""
    return Refusal("result_edited", f"{evidence}. Undo that change, or run `sccs.tl.{tool}` again.")


def stored_table(adata: AnnData, key: str) -> pd.DataFrame:
    """Our own copy of the per-cell results under `key`. It is empty if there is none."""
    table = adata.obsm.get(f"{key}_stored")
    ours = isinstance(table, pd.DataFrame) and all(
        name == "run" or str(name).startswith(("obs.", "obsm.", "obsp.", "input.")) for name in table
    )
    return table if ours else pd.DataFrame()


def input_column(result: str, role: str) -> str:
    """The column of the stored table that remembers one input of a result."""
    return f"input.{result}.{role}"


def owned(adata: AnnData, key: str) -> set[Place]:
    """All that was written under `key`, even if its record was lost."""
    table = stored_table(adata, key)
    names = [name.partition(".") for name in table]
    places = {(slot, name) for slot, _, name in names if slot in _PER_CELL}
    if names:
        places.add(("obsm", f"{key}_stored"))
    known = dict(records(adata))
    if key in known:
        places |= _places(known[key]["ledger"])
    joined = key not in known or adata.n_obs > known[key].get("graph", {}).get("n_cells", 0)
    if joined and "run" not in table:
        places |= places_by_name(adata, key)
    return places - {place for other in known.keys() - {key} for place in _places(known[other]["ledger"])}


def _places(ledger: pd.DataFrame) -> set[Place]:
    return {place for place in zip(ledger["slot"], ledger["key"], strict=True) if place[0] != "input"}


def read_slot(adata: AnnData, slot: str, key: str, tool: str) -> Any:
    """Something that `tool` wrote."""
    if key not in getattr(adata, slot):
        raise Missing("fit_missing", f"{slot}[{key!r}] was removed. Run `sccs.tl.{tool}` again.")
    return getattr(adata, slot)[key]


def written_columns(adata: AnnData) -> set[str]:
    """The `obs` columns that belong to any fit."""
    keys = {key for key, _ in records(adata)}
    keys |= {str(name).removesuffix("_segment") for name in adata.obs if str(name).endswith("_segment")}
    return {name for key in keys for slot, name in owned(adata, key) if slot == "obs"}


def check_key(adata: AnnData, key: str, mode: str) -> None:
    """Refuse a key whose `uns` entry is anything but an earlier result of the same kind."""
    check_name(key)
    if key in adata.uns and not (_is_record(adata.uns[key]) and adata.uns[key].get("mode") == mode):
        raise Refusal("argument_invalid", f"uns[{key!r}] holds something else. Choose another `key_added`.")


def check_prepared(adata: AnnData, *, tool: str, slot: str, key: str) -> None:
    """Refuse a `key_added` under which the `pp` function `tool` would overwrite what it did not write."""
    check_name(key)
    note = adata.uns.get(f"{key}_params")
    if isinstance(note, Mapping) and writer(note) == tool:
        return
    # Concatenation drops the note, but a name with our prefix that no fit lists can only be from an earlier call.
    in_a_fit = any((slot, key) in _places(record["ledger"]) for _, record in records(adata))
    left_over = key.startswith("sccs_") and not in_a_fit
    slots.refuse_taken(adata, [("uns", f"{key}_params")] + [(slot, key)] * (not left_over))


def write_prepared(
    adata: AnnData, *, tool: str, slot: str, key: str, value: Any, params: Mapping[str, Any], copy: bool
) -> AnnData | None:
    """Write what a `pp` function has made, with its parameters in ``uns[f"{key}_params"]``."""
    check_prepared(adata, tool=tool, slot=slot, key=key)
    write = {(slot, key): value, ("uns", f"{key}_params"): storable({**params, "written_by": tool})}
    return slots.replace(adata, remove=[(slot, key)], write=write, copy=copy)


def result_prefix(tool: str, result: str) -> str:
    """What the names of a result's per-cell columns start with: nothing, unless it has its own `key_added`."""
    return "" if result == tool else f"{result}_"


@dataclass(kw_only=True)
class Output:
    """What one run of a tool will write under `key`. Nothing changes until `commit`.

    A `tool` that builds on the fit stores its result in the fit's record, under `key_added` or else its own name.
    """

    key: str
    tool: str = FIT
    key_added: str | None = None
    entries: dict[Place, Any] = field(default_factory=dict)
    ledger: list[tuple[str, str, str, str, str]] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    remembered: dict[str, Any] = field(default_factory=dict)

    @property
    def result(self) -> str:
        """The name of the result."""
        return self.tool if self.key_added is None else self.key_added

    @property
    def prefix(self) -> str:
        """What the names of its columns start with, after the key."""
        return result_prefix(self.tool, self.result)

    def put(self, slot: str, key: str, value: Any, name: str = "") -> None:
        """Plan one entry of `obs`, `obsm`, `obsp` or `uns`. The value must be the tool's own, as it is not copied."""
        self.entries[slot, key] = value
        self.ledger.append((self.result, slot, key, "", name))

    def claim(self, slot: str, key: str) -> None:
        """Have the next run remove an entry that others derive from this one, such as scVelo's arrows for a basis."""
        self.ledger.append((self.result, slot, key, "", ""))

    def column(self, name: str, values: Any) -> None:
        """Plan a per-cell column."""
        self.put("obs", f"{self.key}_{self.prefix}{name}", values, self.prefix + name)

    def columns(self, stem: str, labels: list[str], values: np.ndarray) -> None:
        """Plan a per-cell column for each label."""
        stem = self.prefix + stem
        for label, safe, part in zip(labels, safe_names(labels), values.T, strict=True):
            self.put("obs", f"{self.key}_{stem}_{safe}", part, f"{stem}_{label}")

    def frame(self, stem: str, labels: list[str], values: np.ndarray, *, shown: bool = True) -> None:
        """Plan a labelled table in `obsm`; `get.cells` leaves it out unless it is `shown`."""
        stem = self.prefix + stem
        key = f"{self.key}_{stem}"
        fields = safe_names(labels)
        self.entries["obsm", key] = pd.DataFrame(values, columns=fields, copy=True)
        for label, safe in zip(labels, fields, strict=True):
            self.ledger.append((self.result, "obsm", key, safe, f"{stem}_{label}" if shown else ""))

    def depends_on(self, adata: AnnData, *, role: str, slot: str, key: str) -> None:
        """Have the result count as stale once these numbers in `obs` or `obsm` change."""
        self._remember(Input(role=role, kind="values", slot=slot, key=key), row_fingerprints(getattr(adata, slot)[key]))

    def depends_on_labels(self, *, role: str, key: str, labels: pd.Categorical) -> None:
        """The same for an `obs` column of labels, given as missing where they play no part. They may be renamed."""
        self._remember(Input(role=role, kind="labels", slot="obs", key=key), labels)

    def _remember(self, source: Input, values: Any) -> None:
        self.inputs.append(source)
        self.remembered[input_column(self.result, source.role)] = values
        self.ledger.append((self.result, "input", f"{self.result}.{source.role}", "", ""))

    def check_name(self, results: Mapping[str, Mapping[str, Any]]) -> None:
        """Refuse a `key_added` that cannot be stored, or that another of these results of the fit has."""
        if self.result == self.tool:
            return
        check_name(self.result)
        tools = {name: name for name in (FIT, *_TOOLS)} | {name: result["tool"] for name, result in results.items()}
        for name, tool in tools.items():
            if name.casefold() == self.result.casefold() and (name, tool) != (self.result, self.tool):
                raise Refusal(
                    "argument_invalid",
                    f"The name {name!r} is that of a result of `{tool}`. Choose another `key_added`.",
                )

    def commit(
        self, adata: AnnData, record: dict[str, Any], findings: Findings | None = None, *, copy: bool = False
    ) -> AnnData | None:
        """Warn, and replace this result's earlier output. What was built on that stays only if it is unchanged."""
        if findings is not None:
            findings.warn(stacklevel=4)
            record = {"diagnostics": findings.table} | record
        known = dict(records(adata))
        before = known.get(self.key, {})
        # An input that this run replaces cannot be compared later.
        inputs = [source for source in self.inputs if (source.slot, source.key) not in self.entries]
        record = storable(record | {"inputs": input_table(inputs) if inputs else None, "versions": versions()})
        if self.tool == FIT:
            record["format_version"] = FORMAT_VERSION
        else:
            self.check_name(before.get("results", {}))
            record["tool"] = self.tool
        lost_results, lost_keys = self._outdated(adata, known, record)
        results = {name: other for name, other in before.get("results", {}).items() if name not in lost_results}
        kept = before.get("ledger", pd.DataFrame(columns=_LEDGER))
        kept = kept[kept["result"].isin({FIT, *results} - {self.result})]

        wanted = {f"{row.slot}.{row.key}" for row in kept.itertuples()}
        ours = owned(adata, self.key) - _places(kept)
        if self.tool == FIT:
            columns = self._mark_run(record, adata.n_obs)
            remove = ours | {("uns", key) for key in lost_keys}
        else:
            wanted.add("run")
            columns = {}
            remove = _places(before["ledger"]) - _places(kept)
            results[self.result] = record
            record = dict(before)
        if results:
            record["results"] = results
        columns |= {name: values.values for name, values in stored_table(adata, self.key).items() if name in wanted}
        columns |= self._stored_columns(adata.n_obs)

        ledger = pd.DataFrame([*kept.itertuples(index=False), *self.ledger], columns=_LEDGER)
        write = dict(self.entries)
        if columns:
            write["obsm", f"{self.key}_stored"] = pd.DataFrame(columns, copy=False)
        else:
            remove |= ours & {("obsm", f"{self.key}_stored")}
        self._check_collisions(ledger, {key: other["ledger"] for key, other in known.items() if key != self.key})
        planned = {*write, *(row[1:3] for row in self.ledger if row[1] in _PER_CELL)}
        # Colours are only of use with their column, which is checked.
        slots.refuse_taken(adata, {place for place in planned - ours if not place[1].endswith("_colors")})
        write["uns", self.key] = {**record, "ledger": storable(ledger)}
        self._warn_of_loss([*lost_results, *lost_keys])
        return slots.replace(adata, remove=remove, write=write, copy=copy)

    def _outdated(
        self, adata: AnnData, known: Mapping[str, Mapping[str, Any]], record: Mapping[str, Any]
    ) -> tuple[list[str], list[str]]:
        """What this run makes untrue: the names of results under its key, and the keys of results of their own."""
        before = known.get(self.key, {})
        results = before.get("results", {})
        if self.tool == FIT:
            names = list(results)
            keys = [key for key, other in known.items() if other.get("built_on") == self.key]
        else:
            before = results.get(self.result, {})
            names = _built_on(results, self.result)
            keys = []
        if (names or keys) and same_record(before, record) and self._same_entries(adata):
            return [], []
        return names, keys

    def _same_entries(self, adata: AnnData) -> bool:
        """Whether the planned per-cell entries are there already. Those of `obs` are compared with our own copy."""
        stored = stored_table(adata, self.key)
        return all(
            same_value(stored.get(f"obs.{key}") if slot == "obs" else getattr(adata, slot).get(key), value)
            for (slot, key), value in self.entries.items()
            if slot in _PER_CELL
        )

    def _warn_of_loss(self, names: list[str]) -> None:
        findings = Findings()
        if names:
            findings.add(
                "results_removed",
                "warning",
                f"{self.key if self.tool == FIT else self.result!r} has changed, so what was built on it is removed: "
                f"{listed(sorted(names), 30)}. Run those tools again. To keep an earlier result beside a new one, "
                "give the new one another `key_added`.",
            )
        findings.warn(stacklevel=5)

    @staticmethod
    def _mark_run(record: dict[str, Any], n_cells: int) -> dict[str, Any]:
        """Give a fit and each of its cells one number, so that cells of another fit show among them."""
        if "cells_fingerprint" not in record:
            return {}
        identity = plain({name: record[name] for name in ("cells_fingerprint", "params", "graph")})
        record["run"] = zlib.crc32(repr(identity).encode())
        return {"run": np.full(n_cells, record["run"], np.uint32)}

    def _stored_columns(self, n_cells: int) -> dict[str, Any]:
        return self.remembered | {
            f"{slot}.{key}": self.entries[slot, key] if slot == "obs" else np.zeros(n_cells, np.int8)
            for _, slot, key, _, _ in self.ledger
            if slot in _PER_CELL
        }

    def _check_collisions(self, ledger: pd.DataFrame, others: dict[str, pd.DataFrame]) -> None:
        names = ledger["name"][ledger["name"] != ""]
        if names.duplicated().any():
            raise Refusal(
                "argument_invalid",
                f"Two results would both be called {names[names.duplicated()].iloc[0]!r}. Choose another "
                "`key_added`, or fit again with that fate renamed, by giving `fates` as a mapping.",
            )
        for other, theirs in others.items():
            if shared := self.entries.keys() & _places(theirs):
                raise Refusal(
                    "argument_invalid",
                    f"{min(shared)[1]!r} belongs to the fit {other!r}. Choose a `key_added` that does not overlap it.",
                )


def _built_on(results: Mapping[str, Mapping[str, Any]], source: str) -> list[str]:
    """The names of the results that were built on `source`, or on one of those."""
    direct = [name for name, result in results.items() if result.get("built_on") == source != name]
    others = {name: result for name, result in results.items() if name != source}
    return [name for child in direct for name in (child, *_built_on(others, child))]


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


def as_table(matrix: np.ndarray) -> pd.DataFrame:
    """A matrix with its columns numbered in text, as h5ad needs."""
    return pd.DataFrame(matrix, columns=[str(column) for column in range(matrix.shape[1])])

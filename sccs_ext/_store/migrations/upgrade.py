"""Take a record through every step from its format to today's."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from sccs_ext._store.metrics import FUTURE, INSTANT
from sccs_ext._store.migrations import comparison, fit, results

FORMAT_VERSION = 4

Record: TypeAlias = Mapping[str, Any]
Steps: TypeAlias = Mapping[int, Callable[[Record], Record]]
_STEPS: dict[str, Steps] = {**fit.STEPS, **comparison.STEPS, **results.STEPS}


def migrated(record: Record) -> Record:
    """An entry of `uns` in today's format, with the results in it. The one that is passed in stays as it is."""
    for version in range(int(record["format_version"]), FORMAT_VERSION):
        if version == 1:
            record = _with_named_results(record)
        if _is_whole(record):
            record = _step(record, tool=record["mode"], version=version)
            if "results" in record:
                parts = record["results"].items()
                stepped = {name: _step(part, tool=part.get("tool"), version=version) for name, part in parts}
                record = {**record, "results": stepped}
        record = {**record, "format_version": version + 1}
    return record


def _with_named_results(old: Record) -> Record:
    """In format 1 each tool had one result, under its own name."""
    record = {**old, "ledger": old["ledger"].rename(columns={"tool": "result"})}
    if "results" in old:
        record["results"] = {tool: {**result, "tool": tool} for tool, result in old["results"].items()}
    return record


def _is_whole(record: Record) -> bool:
    """False for what `uns_merge` leaves of several fits. Only its ledger is ever read."""
    return "mode" in record and (record["mode"] not in (FUTURE, INSTANT) or "cells_fingerprint" in record)


def _step(record: Record, *, tool: str, version: int) -> Record:
    steps = _STEPS.get(tool, {})
    return steps[version](record) if version in steps else record


def writer(note: Mapping[str, Any]) -> str | None:
    """The `pp` function that wrote a note, if any did. Format 1 left no name, and had only one such function."""
    return note.get("written_by", "transition_matrix" if "self_transitions" in note else None)

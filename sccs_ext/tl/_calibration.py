from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from sccs_ext._analysis.course.clone_verdict import too_few_to_tell
from sccs_ext._analysis.course.observed import is_sharpened, labels_on_the_way, predicted_shares, sisters_outcomes
from sccs_ext._core.observed.calibration import FLOOR, reliability, score
from sccs_ext._exceptions import Missing, Refusal
from sccs_ext._inputs.barcodes import read_clones
from sccs_ext._inputs.cell_sets import Cells
from sccs_ext._inputs.columns import CellValues, as_list, locate
from sccs_ext._inputs.observations import read_counts, read_probabilities
from sccs_ext._store import ledger as store
from sccs_ext._store import quantities
from sccs_ext._store.fit import Fit
from sccs_ext._store.metrics import METRICS
from sccs_ext._utils import log
from sccs_ext._utils.arguments import check_count
from sccs_ext._utils.findings import Findings, listed, suggestion

_MIN_UNITS = 3


def calibration(
    adata: AnnData,
    observed: str | Sequence[str] | Mapping[Any, str] | None = None,
    predicted: str | Sequence[str] | Mapping[Any, str] | None = None,
    *,
    clones: CellValues | None = None,
    fate: Any = None,
    population: Cells | None = None,
    n_bins: int = 10,
    key: str = "sccs",
    key_added: str = "sccs_calibration",
    copy: bool = False,
) -> AnnData | None:
    """Compare predicted fates with those really observed, such as the fates of each cell's clone.

    What is random is the observed outcomes; they are conditioned on the predictions. Each cell counts once, with the
    shares of its observed outcomes; with `clones`, each clone does. Brier score and log loss stand beside those of
    always predicting the base rate. A cell's CFA is never judged with what its own sisters have added to it.

    Parameters
    ----------
    adata
        Data with the observations in `obs`. Cells with no observation or no prediction are left out and counted.
    observed
        An `obs` column of fate labels; or columns of counts, as a mapping from fates or as a list if they are named
        after them. Against a fit, a label of cells that are still on the way is no outcome. Any other that is no fate
        counts as ``elsewhere``, whose prediction is the share of the competing outcomes.
    predicted
        By default the fit's CFA, among the observed fates. Else a mapping from fates to `obs` columns; or a column
        that predicts the share of `fate`, or several such to set side by side. These need no fit.
    clones
        Barcodes, as for :func:`future_fate`. Errors are then between clones. Without `observed`, a cell's outcomes are
        those of its sisters in a fate or a competing outcome. If the fit had a `time`, only later sisters count, and
        each day is judged on its own. The first is the fair test, as later cells have parted from their sisters.
    fate
        The outcome that a column of `predicted` predicts. By default the first of the columns of counts.
    population
        With a fit, which cells to judge: fates, labels, cell names, a mask, ``"selected"`` or ``"all"``. By default
        the root for CFA, since an anchor's CFA is 1 by construction, and all cells for other predictions.
    n_bins
        Bins of the reliability curve, of equal size.
    key_added
        Where in `uns` to store the result. If it rests on the fit, the next fit removes it.

    Returns
    -------
    AnnData or None
        Sets ``uns[key_added]``; see :func:`~sccs_ext.get.calibration` and :func:`~sccs_ext.get.reliability`.

    References
    ----------
    Brier (1950), Verification of forecasts expressed in terms of probability, *Monthly Weather Review* 78, 1-3.

    Examples
    --------
    {example_calibration}
    >>> bool(sccs.get.calibration(adata)["skill"][0] > 0)
    True
    """
    n_bins = check_count("n_bins", n_bins)
    findings = Findings()
    store.check_key(adata, key_added, "calibration")
    if observed is None and clones is None:
        raise Refusal("values_invalid", "Give the `observed` outcomes, or the barcodes as `clones`.")
    fit = Fit.current(adata, key) if predicted is None or observed is None or population is not None else None
    owners = _owners(adata, predicted, by_clones=clones is not None)
    clone = None if clones is None else read_clones(adata, clones, findings)
    if fit and clone is not None and observed is None:
        counts, names = sisters_outcomes(fit, clone)
    else:
        fates = fit.fates if fit and predicted is None else None
        on_the_way = labels_on_the_way(fit) if fit and fates else []
        counts, names = read_counts(adata, observed, fates, findings, on_the_way=on_the_way)
    cells = fit.population(population)[0] if fit else np.ones(adata.n_obs, bool)
    if fit and predicted is None:
        predictions = {METRICS[fit.share].short: dict(zip(names, predicted_shares(fit, names).T, strict=True))}
    else:
        named_by_counts = observed is not None and not isinstance(observed, str)
        if fate is None and not named_by_counts and not isinstance(predicted, Mapping):
            raise Refusal("values_invalid", f"Say with `fate=` which of {listed(names)} the column predicts.")
        predictions = _from_columns(adata, predicted, names[0] if fate is None else fate, names)

    start = log.info("computing calibration")
    followed = (counts.sum(axis=1) > 0) & (True if clone is None else clone >= 0)
    unit = np.arange(adata.n_obs) if clone is None else clone
    days = {"": cells}
    if fit and clone is not None and "day" in fit.names:
        days = {day: cells & (fit.column("day") == day).to_numpy() for day in fit.day_names}
    rows = []
    curves = []
    for label, by_fate in predictions.items():
        values = np.column_stack(list(by_fate.values()))
        usable = followed & ~np.isnan(values).any(axis=1)
        sizes = {day: len(np.unique(unit[usable & own])) for day, own in days.items()}
        if max(sizes.values()) < _MIN_UNITS:
            raise Refusal(
                "too_few",
                f"Only {max(sizes.values())} {'cells' if clone is None else 'clones'} have both an observed fate and "
                f"{label!r}, which is too few to tell. Check the columns and `population`.",
            )
        shares = counts[:, [names.index(name) for name in by_fate]] / np.where(usable, counts.sum(axis=1), 1)[:, None]
        _check_predictions(label, values[usable & cells], shares[usable & cells], findings)
        for day in (day for day, size in sizes.items() if size >= _MIN_UNITS):
            used = usable & days[day]
            clone_of = None if clone is None else clone[used]
            which = {"day": day, "prediction": label} if day else {"prediction": label}
            extra = {"n_left_out": int(days[day].sum() - used.sum())}
            for name, own, seen in zip(by_fate, values[used].T, shares[used].T, strict=True):
                rows.append({**which, "fate": name, **score(own, seen, clone_of), **extra})
                curves.append(pd.DataFrame({**which, "fate": name, **reliability(own, seen, n_bins, clone_of)}))
            if len(by_fate) == len(names) > 2 and values[used].sum(axis=1).min() > 0.99:
                rows.append({**which, "fate": "", **score(values[used], shares[used], clone_of), **extra})
    table = pd.DataFrame(rows)
    if "day" in table:
        table = table.sort_values("day", key=lambda day: day.map(list(days).index), kind="stable", ignore_index=True)
    _report_skill(table, findings)

    record = {
        "mode": "calibration",
        "built_on": key if fit else next(iter(owners), None),
        "params": {"outcomes": names, "predictions": list(predictions), "n_bins": n_bins},
        "meaning": quantities.OUTCOMES._asdict(),
        "table": table,
        "reliability": pd.concat(curves),
    }
    result = store.Output(key=key_added).commit(adata, record, findings, copy=copy)
    log.finished(start, f"uns[{key_added!r}]")
    return result


def _report_skill(table: pd.DataFrame, findings: Findings) -> None:
    """Say which predictions show no skill on their first day, or that the clones cannot tell."""
    for label, rows in table.groupby("prediction", sort=False):
        if "day" in rows:
            rows = rows[rows["day"] == rows["day"].iloc[0]]
        last = rows.iloc[-1]  # it scores all fates at once, if any row does
        if "n_clones" in rows and too_few_to_tell(last["n_clones"], (last["skill_low"], last["skill_high"])):
            message = f"{last['n_clones']:,} clones are too few to tell whether {label!r} foretells their fates."
            findings.add("clones_few", "info", message)
        elif rows["skill"].max() <= 0:
            message = (
                f"By Brier score, {label!r} does no better than the base rate. Use it to rank cells at most, not as a "
                "probability."
            )
            findings.add("prediction_unskilled", "info", message)


def _owners(adata: AnnData, predicted: Any, *, by_clones: bool) -> list[str]:
    """The fits that wrote any of these columns, which must be up to date."""
    columns = list(predicted.values()) if isinstance(predicted, Mapping) else as_list(predicted)
    owners = [name for name, other in store.records(adata) if other["ledger"]["key"].isin(columns).any()]
    for owner in owners:
        if is_sharpened(Fit.current(adata, owner)) and by_clones:
            raise Refusal(
                "values_invalid",
                f"The columns of the fit {owner!r} have seen each cell's sisters, so those cannot judge them. Omit "
                "`predicted`, to judge the fit's prediction without sisters.",
            )
    return owners


def _check_predictions(label: str, values: np.ndarray, shares: np.ndarray, findings: Findings) -> None:
    if values.sum(axis=1).max() > 1.01:
        raise Refusal("values_invalid", "A cell's predictions add up to more than 1. Give each fate's own probability.")
    ruled_out = ((values < FLOOR) & (shares > 0)) | ((values > 1 - FLOOR) & (shares < 1))
    if wrong := np.count_nonzero(ruled_out.any(axis=1)):
        findings.add(
            "prediction_certain",
            "warning",
            f"{label!r} rules out what was observed for {wrong:,} cells. Its log loss is really infinite, and is shown "
            f"with a floor of {FLOOR:g}. Read the Brier score.",
        )


def _from_columns(adata: AnnData, predicted: Any, fate: Any, names: list[str]) -> dict[str, dict[str, np.ndarray]]:
    def outcome(name: Any) -> str:
        if (place := locate(name, names)) is None:
            raise Missing("values_invalid", f"{name!r} is not among the observed outcomes. {suggestion(name, names)}")
        return names[place]

    if not as_list(predicted):
        raise Refusal("values_invalid", "`predicted` names no column. Name one, or pass None for the fit's CFA.")
    if isinstance(predicted, Mapping):
        return {"prediction": {outcome(name): read_probabilities(adata, column) for name, column in predicted.items()}}
    return {column: {outcome(fate): read_probabilities(adata, column)} for column in as_list(predicted)}

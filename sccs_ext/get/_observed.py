"""Results from observed outcomes."""

import pandas as pd
from anndata import AnnData

from sccs_ext._exceptions import Missing
from sccs_ext._inputs.columns import locate
from sccs_ext._store.ledger import read_record, read_table
from sccs_ext._utils.findings import suggestion


def rates(adata: AnnData, *, key: str = "sccs_rates") -> pd.DataFrame:
    """Get the rates of :func:`~sccs_ext.tl.competing_rates`.

    Returns
    -------
    pandas.DataFrame
        For each ``fate``: ``n_events``, ``time_at_risk``, the ``rate`` and the eventual ``probability``, each with
        ``_low`` and ``_high``, and the posterior predictive p-values ``constant_p`` and ``constant_p_overall``. A small
        one means that rates change with time.
    """
    return read_table(read_record(adata, key, ("competing_rates",))["table"])


def incidence(adata: AnnData, *, key: str = "sccs_rates") -> pd.DataFrame:
    """Get the probability of having taken each fate by each time.

    Returns
    -------
    pandas.DataFrame
        For each ``fate`` and ``time``: the ``incidence`` under constant rates with ``ci_low`` and ``ci_high``, and the
        ``observed`` Aalen-Johansen estimate, which does not assume them.
    """
    return read_table(read_record(adata, key, ("competing_rates",))["incidence"])


def calibration(adata: AnnData, *, day: str | float | None = None, key: str = "sccs_calibration") -> pd.DataFrame:
    """Get the scores of :func:`~sccs_ext.tl.calibration`.

    Returns
    -------
    pandas.DataFrame
        For each ``prediction`` and ``fate`` against the rest: ``n_cells``, Pearson's ``correlation`` with the observed
        share, ``brier`` and ``log_loss`` beside ``base_brier`` and ``base_log_loss``, the Brier ``skill`` (1 is
        perfect, 0 the base rate), the ``base_rate``, and ``n_left_out``. A row without a fate scores all at once. With
        ``clones``, also ``n_clones`` and the skill's 95% interval between them, ``skill_low`` and ``skill_high``.
    """
    return _of_day(adata, key, "table", day)


def reliability(adata: AnnData, *, day: str | float | None = None, key: str = "sccs_calibration") -> pd.DataFrame:
    """Get the reliability curves of :func:`~sccs_ext.tl.calibration`.

    Returns
    -------
    pandas.DataFrame
        For each ``prediction``, ``fate`` and bin: the mean ``predicted`` and ``observed`` share, the latter's ``sem``
        between cells or clones, and ``n_cells``.
    """
    return _of_day(adata, key, "reliability", day)


def _of_day(adata: AnnData, key: str, name: str, day: str | float | None) -> pd.DataFrame:
    record = read_record(adata, key, ("calibration",))
    table = read_table(record[name])
    days = list(dict.fromkeys(record["table"].get("day", [])))
    if day == "all" or (day is None and not days):
        return table
    if (place := 0 if day is None else locate(day, days)) is None:
        raise Missing("label_unknown", f"No clones were judged on day {day!r}. {suggestion(day, days)}")
    return table[table["day"] == days[place]].reset_index(drop=True)

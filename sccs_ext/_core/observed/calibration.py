"""Proper scores of predicted probabilities against observed shares. Every cell counts once."""

from __future__ import annotations

import numpy as np

FLOOR = 1e-15


def losses(predicted: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
    """Brier score and log loss, as expected for one descendant drawn from each cell. Columns are outcomes.

    The Brier score is halved, so that for two outcomes it is the usual mean squared error of one.
    """
    brier = ((predicted**2).sum(axis=1) - 2 * (predicted * shares).sum(axis=1) + 1) / 2
    return float(brier.mean()), float(-(shares * np.log(np.maximum(predicted, FLOOR))).sum(axis=1).mean())


def score(predicted: np.ndarray, shares: np.ndarray) -> dict[str, float]:
    """The losses beside those of always predicting the base rate. One column is scored against all the rest."""
    correlation = base_rate = np.nan
    if predicted.ndim == 1:
        varies = np.ptp(predicted) > 0 and np.ptp(shares) > 0
        correlation = np.corrcoef(predicted, shares)[0, 1] if varies else np.nan
        base_rate = shares.mean()
        predicted = np.column_stack([predicted, 1 - predicted])
        shares = np.column_stack([shares, 1 - shares])
    brier, log_loss = losses(predicted, shares)
    base_brier, base_log_loss = losses(np.broadcast_to(shares.mean(axis=0), shares.shape), shares)
    return {
        "n_cells": len(shares),
        "correlation": correlation,
        "brier": brier,
        "base_brier": base_brier,
        "skill": 1 - brier / base_brier if base_brier > 0 else np.nan,
        "log_loss": log_loss,
        "base_log_loss": base_log_loss,
        "base_rate": base_rate,
    }

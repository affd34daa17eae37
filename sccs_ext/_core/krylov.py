"""BiCGSTAB (van der Vorst 1992) on several right-hand sides at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from .threads import kernel


def bicgstab(
    sweep: Callable[[np.ndarray], None], x: np.ndarray, residual: np.ndarray, seed: int = 0
) -> Iterator[float]:
    """Improve `x` for the operator ``I - sweep``, and yield the size of the residual after each sweep.

    `x` and `residual` change in place. The residual comes from a recurrence, so it steers but proves nothing.
    """
    # A shadow equal to the residual breaks down at once, since only the anchors' neighbours are non-zero at first.
    shadow = np.random.default_rng(seed).random(x.shape)
    direction, image, second = residual.copy(), np.empty_like(x), np.empty_like(x)

    def apply(vector: np.ndarray, out: np.ndarray) -> None:
        np.copyto(out, vector)
        sweep(out)
        np.subtract(vector, out, out=out)

    rho = _dots(shadow, residual)
    while True:
        apply(direction, image)
        alpha = _ratio(rho, _dots(shadow, image))
        yield _advance(x, residual, direction, image, alpha)
        apply(residual, second)
        omega = _ratio(_dots(second, residual), _dots(second, second))
        yield _advance(x, residual, residual, second, omega)
        rho, previous = _dots(shadow, residual), rho
        _turn(direction, residual, image, _ratio(rho, previous) * _ratio(alpha, omega), omega)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """A column that has converged or broken down stands still."""
    return np.divide(top, bottom, out=np.zeros(len(top)), where=np.abs(bottom) > 1e-150 * np.abs(top))


@kernel
def _dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    result = np.empty(a.shape[1])
    for k in range(0, a.shape[1], 4):
        p = q = r = s = 0.0
        for i in range(a.shape[0]):
            p, q = p + a[i, k] * b[i, k], q + a[i, k + 1] * b[i, k + 1]
            r, s = r + a[i, k + 2] * b[i, k + 2], s + a[i, k + 3] * b[i, k + 3]
        result[k], result[k + 1], result[k + 2], result[k + 3] = p, q, r, s
    return result


@kernel
def _advance(x: np.ndarray, residual: np.ndarray, vector: np.ndarray, image: np.ndarray, size: np.ndarray) -> float:
    """Step along `vector`, and return the largest absolute row sum of the new residual."""
    worst = 0.0
    for i in range(x.shape[0]):
        row = 0.0
        for k in range(x.shape[1]):
            x[i, k] += size[k] * vector[i, k]
            residual[i, k] -= size[k] * image[i, k]
            row += abs(residual[i, k])
        if not row <= worst:
            worst = row if row == row else np.inf
    return worst


@kernel
def _turn(direction: np.ndarray, residual: np.ndarray, image: np.ndarray, beta: np.ndarray, omega: np.ndarray) -> None:
    for i in range(direction.shape[0]):
        for k in range(direction.shape[1]):
            direction[i, k] = residual[i, k] + beta[k] * (direction[i, k] - omega[k] * image[i, k])

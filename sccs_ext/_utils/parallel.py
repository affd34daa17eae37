"""Repeated work, through joblib."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from joblib import Parallel, delayed

from sccs_ext._utils.progress import progress

T = TypeVar("T")


def run_tasks(
    task: Callable[..., T], arguments: Sequence[tuple[Any, ...]], n_jobs: int | None, name: str
) -> Iterator[T]:
    """Yield ``task(*args)`` in order. Tasks must not depend on each other, so that no result depends on `n_jobs`.

    Threads are preferred, as the kernels release the GIL and the graph need not be copied. A backend that the user
    sets with :func:`joblib.parallel_config` takes precedence.
    """
    results = Parallel(n_jobs, prefer="threads", return_as="generator")(delayed(task)(*args) for args in arguments)
    with progress(name, results, total=len(arguments)) as bar:
        yield from bar

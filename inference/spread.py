"""Run independent, seeded tasks here, in processes or on a Dask cluster, with the same results."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any, TypeVar

import joblib
from threadpoolctl import threadpool_limits

from bayesbandit.inference.progress import Report, progress_bar

Task = TypeVar("Task")
Result = TypeVar("Result")


def spread(
    work: Callable[[Task, Report], Result],
    tasks: Sequence[Task],
    jobs: Any = None,
    progress: bool | None = None,
    title: str = "running",
) -> list[Result]:
    """`work(task, report)` for every task, in order. A task must carry all its randomness, and
    may `report` the share of it that is done.

    `jobs` is a number of processes (-1 for all cores) or a `distributed.Client`. None runs here,
    unless a `joblib.parallel_config` says otherwise. The bar shows on a terminal by default.
    """
    results: list[Result] = []
    with _backend(jobs) as count, progress_bar(title, len(tasks), progress) as show:
        if count == 1:
            with threadpool_limits(1):
                for task in tasks:
                    results.append(work(task, lambda share: show(len(results) + share)))
            return results
        calls = (joblib.delayed(_work_elsewhere)(work, task) for task in tasks)
        for result in joblib.Parallel(count, return_as="generator")(calls):
            results.append(result)
            show(len(results))
    return results


def _work_elsewhere(work: Callable[[Task, Report], Result], task: Task) -> Result:
    with threadpool_limits(1):  # how BLAS rounds depends on its number of threads
        return work(task, lambda _: None)


@contextlib.contextmanager
def _backend(jobs: Any) -> Iterator[int]:
    """Yields joblib's `n_jobs`: 1 only if the work is to be done in this process."""
    if hasattr(jobs, "scheduler_info"):
        with joblib.parallel_config("dask", client=jobs):
            yield -1
    elif jobs is None:
        backend, configured = joblib.parallel.get_active_backend()
        yield configured or backend.default_n_jobs
    elif isinstance(jobs, Integral) and jobs != 0:
        yield int(jobs)
    else:
        raise ValueError(
            f"jobs must be a number of processes, -1 for all, or a Dask client, not {jobs!r}"
        )

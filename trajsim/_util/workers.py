"""Doing tasks in this process, or on Dask distributed. Results do not depend on which."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Protocol

from trajsim._util.errors import InputError, check_count, exit_as_error, missing_extra

MOST_WORKERS = 1024


class Map(Protocol):
    """A function that applies another to each of some tasks, possibly in parallel."""

    def __call__[Task, Result](
        self, function: Callable[[Task], Result], tasks: Sequence[Task]
    ) -> Iterator[tuple[int, Result]]:
        """Yield each task's index and result, once, in the order in which they finish."""


@contextmanager
def task_map(
    workers: int | None, cluster: str | None, tidy: Callable[[], None] | None = None
) -> Iterator[Map]:
    """Yield a `Map` that runs tasks in this process, on local workers or on a cluster.

    Args:
        workers: How many processes to start; None or 1 starts none.
        cluster: The address of a Dask scheduler, in place of `workers`.
        tidy: Called at the end in each of the other processes.
    """
    if workers is not None:
        check_count("workers", workers, most=MOST_WORKERS)
        if cluster is not None:
            raise InputError("give workers or a cluster, not both")
    if cluster is None and workers in (None, 1):
        yield lambda function, tasks: enumerate(map(function, tasks))
        return
    try:
        import distributed
    except ModuleNotFoundError:
        raise missing_extra("dask") from None
    with ExitStack() as stack:
        address = cluster or stack.enter_context(
            distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                # Even with no dashboard the scheduler serves HTTP, by default to the whole network.
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
                memory_limit=None,
                silence_logs=logging.CRITICAL,
            )
        )
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        if tidy:
            stack.callback(client.run, tidy, on_error="ignore")
        yield partial(_on_dask, client)


def _perform[Task, Result](function: Callable[[Task], Result], task: Task) -> Result:
    with exit_as_error():  # Dask would close the worker, and give the task to the next
        return function(task)


def _on_dask[Task, Result](
    client: Any, function: Callable[[Task], Result], tasks: Sequence[Task]
) -> Iterator[tuple[int, Result]]:
    from distributed import as_completed

    # In a closure, Dask does not search a task for keys of its own.
    numbers = {
        client.submit(partial(_perform, function, task), pure=False, priority=-number): number
        for number, task in enumerate(tasks)
    }
    for future in as_completed(list(numbers), loop=client.loop):
        result = future.result()  # if its worker has died meanwhile, this waits for another's
        yield numbers.pop(future), result
        future.release()

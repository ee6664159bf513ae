"""Sharing work between threads, and between the processes that ``torchrun`` starts."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from boxnet.errors import BoxNetError

MOST_THREADS = 4  # beyond this they wait for the interpreter's lock, while each holds an image in memory


def cores() -> int:
    """How many cores this process should use."""
    present = os.process_cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdigit() and int(asked) else present


def in_threads[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """``map``, in order, running only a little ahead of its reader. PyTorch's threads are shared out meanwhile."""
    count = min(cores(), MOST_THREADS)
    if count == 1 or (isinstance(items, Sequence) and len(items) == 1):
        yield from map(work, items)
        return
    with _torch_shared_by(count), ThreadPoolExecutor(count) as pool:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > count:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


@contextmanager
def _torch_shared_by(count: int) -> Iterator[None]:
    torch = sys.modules.get("torch")
    before = torch.get_num_threads() if torch else 0
    try:
        if torch:
            torch.set_num_threads(max(before // count, 1))
        yield
    finally:
        if torch:
            torch.set_num_threads(before)


def join_processes(device: Any = "auto") -> None:
    """Join the process group that ``torchrun`` set up, unless that has been done."""
    from datetime import timedelta

    import torch

    from boxnet.networks.devices import pick_device

    if "RANK" not in os.environ:
        raise BoxNetError("multi_gpu.yaml is for runs that torchrun starts")
    if not torch.distributed.is_initialized():
        if gpu := (device := pick_device(device)).type == "cuda":
            torch.cuda.set_device(device)
        torch.distributed.init_process_group("nccl" if gpu else "gloo", timeout=timedelta(hours=12))


def _group() -> Any:
    distributed = sys.modules.get("torch.distributed")
    return distributed if distributed and distributed.is_initialized() else None


def is_first() -> bool:
    """Whether this is the process that writes what all have in common."""
    return _group() is None or _group().get_rank() == 0


def my_share[Item](items: Sequence[Item]) -> Sequence[Item]:
    """This process's part of ``items``."""
    return items if _group() is None else items[_group().get_rank() :: _group().get_world_size()]


def gather[Result](value: Result) -> list[Result]:
    """Wait for all processes, and return the value of each."""
    if _group() is None:
        return [value]
    values = [value] * _group().get_world_size()
    _group().all_gather_object(values, value)
    return values


def once[Result](work: Callable[[], Result]) -> Result:
    """Have the first process do ``work``, and give all of them its result or its ``BoxNetError``."""
    try:
        result: Any = work() if is_first() else None
    except BoxNetError as error:
        result = error
    if isinstance(result := gather(result)[0], BoxNetError):
        raise result
    return result

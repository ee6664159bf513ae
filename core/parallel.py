"""Sharing work between threads, and between the processes that ``torchrun`` starts."""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from boxnet.errors import BoxNetError

MOST_THREADS = 4  # beyond this they wait for the interpreter's lock, while each holds an image in memory


def cores() -> int:
    """How many cores this process should use: ``OMP_NUM_THREADS``, or else its share of the machine's."""
    processes = _count("LOCAL_WORLD_SIZE") or 1
    asked = _count("OMP_NUM_THREADS")
    if processes > 1 and asked == 1:  # torchrun's own default, however many cores there are
        asked = 0
    return asked or max((os.process_cpu_count() or 1) // processes, 1)


def _count(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0


def in_threads[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result]:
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

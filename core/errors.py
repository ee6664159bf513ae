"""The one exception that users are meant to see, and how other failures are put to them."""

import errno
import re
from collections.abc import Iterator
from pathlib import Path

# PyTorch, on each device, and OpenCV report a lack of memory with errors of their own.
_NO_MEMORY = re.compile(
    "out of memory|can't allocate memory|not enough memory|Insufficient memory|bad_alloc|ALLOC_FAILED"
)


class BoxNetError(Exception):
    """Bad input or a bad setting. The message names the file and the cause, one line a problem."""


def cause_of(error: BaseException | None) -> BoxNetError | None:
    """The user's part in ``error``: a ``BoxNetError``, or a refusal by the system, in the chain of its causes."""
    while error is not None and not isinstance(error, BoxNetError):
        if isinstance(error, OSError) and error.strerror:
            return BoxNetError(f"{error.filename}: {error.strerror}" if error.filename else error.strerror)
        if error.__cause__ is None and is_out_of_memory(error):
            return BoxNetError("Out of memory. Free some, and run the same command again to go on.")
        error = error.__cause__
    return error


def describe_failure(error: BaseException, path: Path) -> str:
    """One line on why the work on ``path`` failed, whatever was raised."""
    if is_out_of_memory(error):
        return f"{path}: too large for the free memory"
    return str(cause_of(error) or f"{path}: failed ({type(error).__name__}: {' '.join(str(error).split())[:200]})")


def is_out_of_memory(error: BaseException) -> bool:
    """Whether ``error`` comes from a lack of memory, on a CPU or a GPU."""
    foreign = (each for each in _chain(error) if not isinstance(each, BoxNetError | OSError))
    return any(isinstance(each, MemoryError) or _NO_MEMORY.search(str(each)) for each in foreign)


def is_disk_full(error: BaseException) -> bool:
    """Whether ``error`` comes from a lack of room, so that no other file could be written either."""
    return any(getattr(each, "errno", 0) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) for each in _chain(error))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """An error, and those that led to it. One that was raised again, out of its own wrapper, makes a loop."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__

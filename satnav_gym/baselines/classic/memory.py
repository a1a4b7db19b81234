"""A lack of memory as an error that names the setting to lower."""

from collections.abc import Iterator
from contextlib import contextmanager

from satnav_gym.errors import OutOfMemoryError

# Torch raises a plain RuntimeError for all of these, on a CPU.
_ALLOCATION_FAILURES = ("out of memory", "allocate memory", "not enough memory", "bad_alloc", "create a primitive")


@contextmanager
def explaining_out_of_memory(remedy: str) -> Iterator[None]:
    """Turn a failed allocation, in torch or NumPy, into an `OutOfMemoryError` that ends with `remedy`."""
    try:
        yield
    except OutOfMemoryError:
        raise
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not any(words in str(error) for words in _ALLOCATION_FAILURES):
            raise
        raise OutOfMemoryError(f"training ran out of memory; {remedy}") from error

"""Keeps the side effects of third-party libraries out of a caller's process."""

import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def preserve_python_state() -> Iterator[None]:
    """Restore the warning filters and the `random` generator, which some imports change."""
    random_state = random.getstate()
    try:
        with warnings.catch_warnings():
            yield
    finally:
        random.setstate(random_state)

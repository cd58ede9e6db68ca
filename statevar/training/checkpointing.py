"""Checkpoints of the training loops in a stage, for resuming after an interruption.

A stage is a sequence of `minimize_loss` calls that is deterministic for a given seed. It resumes
by running again from the start, while each call restores its own checkpoint. A call is identified
by its description and its occurrence number among the calls with that description.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from urllib.parse import quote

import numpy as np

CheckpointEntries = dict[str, np.ndarray]


@dataclass
class CheckpointManager:
    """The latest checkpoint of each call, in `entries` named "DESCRIPTION#OCCURRENCE.ARRAY"."""

    entries: CheckpointEntries = field(default_factory=dict)
    save: Callable[[CheckpointEntries], None] = lambda _: None  # writes all entries to storage
    save_interval: float = 3.0  # seconds
    resumed: bool = False  # whether any call restored a checkpoint
    _call_counts: Counter[str] = field(default_factory=Counter)
    _prefix: str = ""  # of the current call's entries
    _next_save_time: float = 0.0

    def begin_call(self, description: str) -> CheckpointEntries:
        """Start the next call with `description`, and return its checkpoint, which may be empty."""
        self._call_counts[description] += 1
        # Percent-encoding removes "#", and the "/" that an HDF5 name cannot contain.
        prefix = self._prefix = f"{quote(description, safe=' ')}#{self._call_counts[description]}."
        return {k.removeprefix(prefix): v for k, v in self.entries.items() if k.startswith(prefix)}

    def record_checkpoint(self, create: Callable[[], CheckpointEntries], *, is_final: bool) -> None:
        """Store and save the current call's checkpoint, `create()`, if `save_interval` has passed.

        A checkpoint that `is_final` for its call is always stored, and written by the next save.
        """
        if (is_due := time.monotonic() >= self._next_save_time) or is_final:
            self.entries |= {self._prefix + name: array for name, array in create().items()}
        if is_due:
            self.save(self.entries)
            self._next_save_time = time.monotonic() + self.save_interval

    @contextmanager
    def activate(self) -> Iterator[CheckpointManager]:
        """Make every `minimize_loss` call within the block use this manager."""
        with active_manager.set(self):
            yield self


active_manager: ContextVar[CheckpointManager | None] = ContextVar("active_manager", default=None)

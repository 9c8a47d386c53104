"""Spending less time on freeing memory.

Left alone, glibc hands each large array back to the system, and every step faults its pages in again.
"""

import ctypes
import gc
import sys

_TUNING = {"MALLOC_TRIM_THRESHOLD_": (-1, 2**30), "MALLOC_MMAP_MAX_": (-4, 0), "MALLOC_ARENA_MAX": (-8, 1)}
"""Each setting's number in malloc.h, and its value. Any arena but the first maps large arrays whatever it is told."""

ENVIRONMENT = {name: str(value) for name, (_, value) in _TUNING.items()}
"""For processes yet to start."""


def keep_freed_memory() -> None:
    """For this process, which must be a command's own and not a caller's."""
    gc.set_threshold(100_000)  # a long history is many small objects, which the default would scan again and again
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for option, value in _TUNING.values():
            mallopt(option, value)

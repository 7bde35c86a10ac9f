"""Spares Python's garbage collector most of its searches, while many long-lived objects are being made."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

COLLECT_EVERY = 50_000
"""New objects. At Python's own 700, the searches take a fifth of importing the libraries, or of a wide table's plan."""


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Within it, the collector runs once in `COLLECT_EVERY` new objects. The caller's setting is then restored."""
    thresholds = gc.get_threshold()
    gc.set_threshold(COLLECT_EVERY)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def loading() -> Iterator[None]:
    """For a command's imports, whose objects last as long as the process: the collector never looks at them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()

"""What can go wrong, and where in the spec."""

from collections.abc import Iterator
from contextlib import contextmanager

Key = tuple[str | int, ...]


class InputError(Exception):
    """The spec or the data is at fault. The message gives the cause and the remedy.

    `key` is the path to the spec's entry at fault, from which its line is found.
    """

    def __init__(self, message: str, *key: str | int) -> None:
        super().__init__(message)
        self.key: Key = key


class FitError(Exception):
    """A method accepted its input but found no answer that it can stand by."""


class AnalysisWarning(UserWarning):
    """Something that a reader of the results must know."""


@contextmanager
def at_key(*key: str | int) -> Iterator[None]:
    """Place the refusals raised inside under one entry of the spec."""
    try:
        yield
    except InputError as error:
        error.key = (*key, *error.key)
        raise


@contextmanager
def with_context(circumstance: str) -> Iterator[None]:
    """Say in which of several analyses the refusals raised inside were met."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{error} ({circumstance})" if circumstance else str(error), *error.key) from None

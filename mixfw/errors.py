"""What can go wrong, and the wording that messages share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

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
def under(*key: str | int) -> Iterator[None]:
    """Place the refusals raised inside under one entry of the spec."""
    try:
        yield
    except InputError as error:
        error.key = (*key, *error.key)
        raise


def listing(names: Iterable[object], most: int = 12) -> str:
    shown = [str(name) for name in names]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to a wrong one, or else the valid names."""
    by_folded = {choice.casefold(): choice for choice in valid}
    if close := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from: {listing(by_folded.values(), 20)}." if by_folded else "There is none to choose from."

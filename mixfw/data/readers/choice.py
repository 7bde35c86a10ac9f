"""Which of a file's tables is meant."""

from collections.abc import Mapping, Sequence

from mixfw.base.errors import InputError
from mixfw.base.names import tidy
from mixfw.base.wording import listing, suggestion


def chosen(
    columns: Mapping[str, Sequence[str]], stated: str | None, holding: str | None, source: str, kind: str
) -> str:
    """The one stated, the only one, or the only one with a column named `holding`."""
    if stated is not None:
        if stated not in columns:
            raise InputError(f"{source} has no {kind} {stated!r}. {suggestion(stated, columns)}")
        return stated
    filled = [name for name in columns if columns[name]]
    if not filled:
        raise InputError(f"{source} has no rows of data. It needs a row of column names, and rows below it.")
    candidates = [name for name in filled if holding and tidy(holding).casefold() in map(str.casefold, columns[name])]
    if len(left := candidates or filled) > 1:
        raise InputError(f"{source} has the {kind}s {listing(left)}. Choose one with `sheet`.")
    return left[0]

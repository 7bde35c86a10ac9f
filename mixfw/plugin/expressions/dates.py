"""Dates as people type them, to days since 1970."""

import re

import numpy as np
import pandas as pd

from mixfw.base.errors import InputError
from mixfw.numerics.arrays import Floats
from mixfw.plugin.columns import Values, as_text

ORDERS = ("dmy", "mdy")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_FORMS = [
    re.compile(
        r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?" + form + r"(?:[ T:,]+(?P<time>\d\d?:\d\d.*))?",
        re.IGNORECASE,
    )
    for form in (
        r"(?P<year>\d{4})[-/.年년] ?(?P<month>\d\d?)[-/.月월] ?(?P<day>\d\d?)[.日일]?",
        r"(?P<year>\d{4})[-/ ]?(?P<month>[a-z]{3,9})\.?[-/ ]?(?P<day>\d\d?)",
        r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
        r"(?P<day>\d\d?)(?P<dotted>\.) ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<first>\d\d?)[-/ ](?P<second>\d\d?)[-/ ](?P<year>\d{4})",
        r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?P<month>[a-z]{3,9})\.?,?[-/ ]?(?P<year>\d{4})",
        r"(?P<month>[a-z]{3,9})\.?[-/ ](?P<day>\d\d?)(?:st|nd|rd|th)?,?[-/ ](?P<year>\d{4})",
    )
]


def days_since_1970(cells: Values, order: str | None, source: str) -> Floats:
    """NaN for a cell that is no date. 01/02/2003 follows `order`, or else the only order that fits all the cells."""
    if order not in (None, *ORDERS):
        raise InputError(f'the order in {source:.80} must be "dmy" or "mdy".')
    codes, distinct = pd.factorize(as_text(cells).astype(str))
    found = [next(filter(None, (form.fullmatch(text) for form in _FORMS)), None) for text in distinct]
    if order or not any(match and "first" in match.groupdict() for match in found):
        return _days(found, order)[codes]
    day_first, month_first = (_days(found, own) for own in ORDERS)
    only_day_first, only_month_first = (
        np.any(np.isnan(other) & ~np.isnan(own)) for own, other in ((day_first, month_first), (month_first, day_first))
    )
    differ = np.flatnonzero((day_first != month_first) & ~(np.isnan(day_first) & np.isnan(month_first)))
    if differ.size and only_day_first == only_month_first:
        raise InputError(
            f"in {source:.80}, {distinct[differ[0]]} could give the day or the month first. "
            f'State which, as in {source.removesuffix(")"):.80}, "dmy") or "mdy".'
        )
    return (day_first if only_day_first else month_first)[codes]


def _days(found: list[re.Match[str] | None], order: str | None) -> Floats:
    texts = pd.Series([_in_iso_order(match.groupdict(), order) if match else "" for match in found], dtype=object)

    def read(texts: pd.Series, form: str) -> Floats:
        times = pd.to_datetime(texts, format=form, errors="coerce", utc=True).dt.tz_localize(None)
        return times.to_numpy().astype("datetime64[us]").view("timedelta64[us]") / np.timedelta64(1, "D")

    days = read(texts, "ISO8601")
    odd = np.isnan(days) & texts.str.contains(":").to_numpy(bool)  # such as 4:05 PM
    days[odd] = read(texts[odd], "mixed")
    return days


def _in_iso_order(parts: dict[str, str], order: str | None) -> str:
    if "first" in parts:
        day, month = (parts["first"], parts["second"])[:: 1 if order == "dmy" else -1]
    else:
        day, month = parts["day"], parts["month"][:3].lower()
        if order == "mdy" and "dotted" in parts:
            day, month = month, day
    number = MONTHS.index(month) + 1 if month in MONTHS else int(month) if month.isdecimal() else 0
    return f"{parts['year']}-{number:02}-{int(day):02} {parts['time'] or ''}".strip() if 1 <= number <= 12 else ""

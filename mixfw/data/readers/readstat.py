"""The files of SAS, SPSS and Stata. ReadStat applies the missing codes that they declare."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from mixfw.base.errors import InputError
from mixfw.data.readers.frame import date_texts, labelled_table
from mixfw.data.table import Table

FORMATS = {
    ".xpt": ("SAS transport", "read_xport"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".dta": ("Stata", "read_dta"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
}
DAY = 86_400
CALENDARS: dict[str, list[tuple[str, str, float]]] = {
    "SAS": [
        (r"DATETIME|DATEAMPM|MDYAMPM|DT|NLDATM|EURDFDT|(E|B|IS)8601(D[NTXZ]|LX)", "1960-01-01", 1),
        (
            r"DATE|DDMMYY|MMDDYY|YYMM|MMYY|MONYY|YYMON|YYQ|WEEKDAT|WORDDAT|JULIAN|NLDATE|EURDF|(E|B|IS)8601DA",
            "1960-01-01",
            DAY,
        ),
    ],
    "Stata": [(r"%-?tc", "1960-01-01", 0.001), (r"%-?t?d", "1960-01-01", DAY)],
    "SPSS": [(r"[AEJS]?DATE|QYR|MOYR|WKYR|YMDHMS", "1582-10-14", 1)],
}
"""For each program: its formats of dates, the day that they count from, and the seconds in their unit."""
TRANSPORT_RECORD = 80

_TRANSPORT_MEMBER = re.compile(rb"HEADER RECORD\*{7}(?:MEMBER|MEMBV8)  HEADER RECORD")


def read_readstat(path: Path, content: bytes) -> Table:
    """The table in the file, with value labels as levels."""
    import pyreadstat

    suffix = path.suffix.lower()
    program, reader = FORMATS[suffix]
    read = partial(getattr(pyreadstat, reader), path, disable_datetime_conversion=True)
    if suffix == ".xpt":
        _check_transport(content, path.name)
    try:
        try:
            frame, meta = read()
        except (UnicodeDecodeError, pyreadstat.ReadstatError):  # a transport file does not name its encoding
            frame, meta = read(encoding="LATIN1")
        for name, shown_as in meta.original_variable_types.items():
            for formats, origin, unit in CALENDARS[program.split()[0]]:
                if re.match(formats, shown_as or "", re.IGNORECASE) and frame[name].dtype.kind in "fi":
                    frame[name] = date_texts(
                        frame[name].to_numpy(float) * unit + np.datetime64(origin, "s").astype(int)
                    )
        return labelled_table(frame, meta.variable_value_labels, path.name)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, LookupError, OverflowError) as error:
        raise InputError(f"{path.name} cannot be read as a {program} file ({error}). Copy or save it again.") from None


def _check_transport(content: bytes, source: str) -> None:
    """The format does not count its rows, so ReadStat stops at a cut in silence, and reads on into a second table."""
    if len(content) % TRANSPORT_RECORD:
        raise InputError(f"{source} is cut short, or is no SAS transport file. Copy or download it again.")
    if len(_TRANSPORT_MEMBER.findall(content)) > 1:
        raise InputError(f"{source} holds several data sets. Export each to a file of its own.")

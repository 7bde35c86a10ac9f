"""The files of SAS, SPSS and Stata. ReadStat applies the missing codes that they declare."""

import re
from pathlib import Path

from mixfw.base.errors import InputError
from mixfw.data.readers.frame import labelled_table
from mixfw.data.table import Table

FORMATS = {
    ".xpt": ("SAS transport", "read_xport"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".dta": ("Stata", "read_dta"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
}
TRANSPORT_RECORD = 80

_TRANSPORT_MEMBER = re.compile(rb"HEADER RECORD\*{7}(?:MEMBER|MEMBV8)  HEADER RECORD")


def read_readstat(path: Path, content: bytes) -> Table:
    """The table in the file, with value labels as levels."""
    import pyreadstat

    suffix = path.suffix.lower()
    program, reader = FORMATS[suffix]
    read = getattr(pyreadstat, reader)
    if suffix == ".xpt":
        _check_transport(content, path.name)
    try:
        try:
            frame, meta = read(path)
        except UnicodeDecodeError:  # a transport file does not name its encoding
            frame, meta = read(path, encoding="WINDOWS-1252")
        return labelled_table(frame, meta.variable_value_labels, path.name)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, LookupError, OverflowError) as error:
        raise InputError(f"{path.name} cannot be read as a {program} file ({error}). Copy or save it again.") from None


def _check_transport(content: bytes, source: str) -> None:
    """The format does not count its rows, so ReadStat stops at a cut in silence, and reads on into a second table."""
    if len(content) % TRANSPORT_RECORD:
        raise InputError(f"{source} is cut short, or is no SAS transport file. Copy or download it again.")
    if len(_TRANSPORT_MEMBER.findall(content)) > 1:
        raise InputError(f"{source} holds several data sets. Export each to a file of its own.")

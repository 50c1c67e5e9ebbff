"""Formats that are known and not read, or not written. The error names each, and says what to do."""

import codecs
from pathlib import Path
from typing import NoReturn

from strode.errors import StrodeError
from strode.io.companions import companions, is_eyelink_binary, sibling
from strode.io.reader import Reader, ReadOptions

WITH_MNE = "open it with MNE, and save it as FIF or pass the Raw in Python"
WITH_PANDAS = "open it with pandas, and save it as Parquet"
AS_TABLE = "export it as CSV or Parquet with {}".format
_UNREAD = {
    ".eeg .vmrk": ("a part of a BrainVision recording", "give its .vhdr file; open Nihon Kohden's .eeg with MNE"),
    ".fdt": ("a part of an EEGLAB dataset", "give its .set file"),
    ".atr .qrs": ("a WFDB annotation file", "give the record's .hea file"),
    ".gdf": ("a GDF file", WITH_MNE),
    ".cnt": ("a Neuroscan or ANT file", WITH_MNE),
    ".mff": ("an EGI recording", WITH_MNE),
    ".ds .meg4": ("a CTF recording", WITH_MNE),
    ".sqd .con": ("a KIT file", WITH_MNE),
    ".snirf": ("a SNIRF file", WITH_MNE),
    ".nev .ns2 .ns3 .ns4 .ns5 .ns6 .ncs": ("a Blackrock or Neuralynx file", AS_TABLE("Neo")),
    ".smr .smrx": ("a Spike2 file", AS_TABLE("Neo")),
    ".plx .pl2": ("a Plexon file", AS_TABLE("Neo")),
    ".rhd .rhs": ("an Intan file", AS_TABLE("Neo")),
    ".abf": ("an Axon file", AS_TABLE("pyABF")),
    ".acq": ("an AcqKnowledge file", "convert it with bioread's acq2hdf5"),
    ".tdms": ("a LabVIEW TDMS file", AS_TABLE("npTDMS")),
    ".mf4 .mdf": ("an ASAM MDF file", AS_TABLE("asammdf")),
    ".blf": ("a Vector CAN log", AS_TABLE("python-can")),
    ".cwa": ("an Axivity file", AS_TABLE("OmGui")),
    ".gt3x": ("an ActiGraph file", AS_TABLE("pygt3x")),
    ".fit": ("a Garmin FIT file", AS_TABLE("the FIT SDK")),
    ".tlog": ("a MAVLink log", AS_TABLE("pymavlink's mavlogdump.py")),
    ".mseed .miniseed .sac": ("a seismic miniSEED or SAC file", AS_TABLE("ObsPy")),
    ".grib .grib2 .grb": ("a GRIB file", "convert it to NetCDF with cfgrib"),
    ".zarr": ("a Zarr store", "convert it to NetCDF with xarray"),
    ".xls .xlsb .ods": ("a spreadsheet in a format other than xlsx", "save it as .xlsx or CSV"),
    ".feather .arrow": ("an Arrow file", WITH_PANDAS),
    ".pkl .pickle": ("a pickle, which could run code", f"if you trust it, {WITH_PANDAS}"),
    ".sav .dta .sas7bdat": ("an SPSS, Stata or SAS file", WITH_PANDAS),
    ".rds .rdata": ("an R file", AS_TABLE("R")),
    ".sqlite .sqlite3": ("an SQLite database", "export a table as CSV"),
    ".mp3 .m4a .aac .ogg .opus": ("compressed audio", "convert it to WAV with ffmpeg"),
    ".zip .7z .rar .tar .tgz .bz2 .xz .zst": ("an archive", "unpack it"),
}
_UNWRITTEN = {
    ".bag .db3": "ROS bags",
    ".mcap": "MCAP files",
    ".vhdr .ahdr": "BrainVision files",
    ".set": "EEGLAB datasets",
    ".asc": "EyeLink files",
    ".hea": "WFDB records",
    ".nc .nc4 .cdf .netcdf": "NetCDF files",
    ".c3d": "C3D files",
    ".mat": "MATLAB files",
    ".ulg .ulog": "ULog files",
}
UNREAD = {ending: facts for endings, facts in _UNREAD.items() for ending in endings.split()}
UNWRITTEN = {ending: name for endings, name in _UNWRITTEN.items() for ending in endings.split()}
NASA_CDF = (b"\xcd\xf3\x00\x01", b"\xcd\xf2\x60\x02")
HEAD_BYTES = 4096


class UnsupportedReader(Reader):
    def claims(self, path: Path, options: ReadOptions) -> bool:
        return why_unread(path) is not None

    def read(self, path: Path, options: ReadOptions) -> NoReturn:
        raise StrodeError(why_unread(path))


def why_unread(path: Path) -> str | None:
    """None unless the file is of a known format that is not read."""
    ending = path.suffix.lower()
    if ending == ".edf" and is_eyelink_binary(path):
        kind, advice = "an EyeLink binary file", "convert it to .asc with SR Research's edf2asc"
    elif ending == ".cdf" and _head(path).startswith(NASA_CDF):
        kind, advice = "a NASA CDF file", AS_TABLE("cdflib")
    elif ending == ".dat" and (header := _header_of(path)):
        kind, advice = "a part of a recording", f"give its header, {header.name}"
    elif ending in UNREAD and path.exists() and not _is_text_table(path):
        kind, advice = UNREAD[ending]
    else:
        return None
    return f"{path} is {kind}, and Strode does not read it as it is; {advice}"


def cannot_write(path: Path) -> str:
    """The start of the error for an output that no writer takes."""
    ending = path.suffix.lower()
    if ending in UNWRITTEN:
        return f"cannot write {path.name}: {UNWRITTEN[ending]} are only read"
    return f"cannot write {path.name}" + (f", {UNREAD[ending][0]}" if ending in UNREAD else "")


def _header_of(path: Path) -> Path | None:
    headers = (sibling(path, path.stem + ending) for ending in (".hea", ".vhdr"))
    return next((header for header in headers if path in companions(header)), None)


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(HEAD_BYTES)
    except OSError:
        return b""


def _is_text_table(path: Path) -> bool:
    """Loggers give text files any ending, .xls above all."""
    head = _head(path)
    is_text = b"\0" not in head or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return is_text and len(head.splitlines()) > 1 and path.suffix.lower() != ".vmrk"

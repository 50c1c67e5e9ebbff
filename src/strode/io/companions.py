"""The files that belong to a recording, and are no recordings themselves. No format's library is needed for this."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

ANNOTATORS = ("atr", "qrs", "ecg", "ari", "man", "apn", "st", "hyp", "pwave", "trigger", "gqrs", "wqrs", "xqrs")
"""The usual endings of WFDB's annotation files, which a header does not list."""
BAG_PART = re.compile(r".*\.(db3|mcap)(\.zstd)?", re.IGNORECASE)
BAG_METADATA = "metadata.yaml"
BIDS_SIDECAR = re.compile(
    r"(sub|task)-.*(_(events|channels|electrodes|optodes|scans|sessions|beh|aslcontext)\.tsv|\.json)", re.IGNORECASE
)
BIDS_TABLES = ("participants.tsv", "samples.tsv", "README.txt")
FIF_TAIL_BYTES = 512


def companions(path: Path) -> list[Path]:
    """Those that exist. A header that cannot be read has none, and its reader will say why."""
    named: list[Path] = []
    with suppress(OSError):
        named = _named_by(path)
    return [file for file in named if file != path and os.path.isfile(file)]  # noqa: PTH113 (a name may be too long)


def protected_with(path: Path) -> list[Path]:
    """The input, and all that belongs to it."""
    is_bids = path.name.startswith("sub-") and path.is_file()
    sidecars = filter(is_sidecar, path.parent.iterdir()) if is_bids else ()
    return [path, *companions(path), *sidecars]


def is_sidecar(path: Path) -> bool:
    """Whether it is one of the tables that describe a BIDS dataset."""
    is_at_root = path.name in BIDS_TABLES and path.with_name("dataset_description.json").exists()
    return is_at_root or bool(BIDS_SIDECAR.fullmatch(path.name))


def bag_parts(folder: Path) -> list[Path]:
    """If the folder is a ROS 2 bag, its files in the order of recording. A crash leaves it with no metadata."""
    paths = [path for path in folder.iterdir() if not path.name.startswith(".")]
    parts = [path for path in paths if BAG_PART.fullmatch(path.name)]
    named_as_part = re.compile(rf"{re.escape(folder.resolve().name)}(_\d+)?\.(db3|mcap)", re.IGNORECASE)
    if not ((folder / BAG_METADATA).is_file() or all(named_as_part.match(path.name) for path in paths)):
        return []
    # A part that was unpacked may still lie beside its packed copy.
    parts = [part for part in parts if part.with_suffix("") not in parts]
    return sorted(parts, key=lambda part: [*map(int, re.findall(r"\d+", part.name))])


def brainvision_files(header: Path) -> dict[str, Path]:
    """The data and marker files by the names in the header. Renaming the three leaves the old names there."""
    files = {}
    for key, ending in (("DataFile", ".eeg"), ("MarkerFile", ".vmrk")):
        if stated := re.search(rf"^{key}[ \t]*=(.+)", header_text(header), re.MULTILINE | re.IGNORECASE):
            name = stated[1].strip()
            file = sibling(header, name)
            files[name] = file if file.is_file() else sibling(header, header.stem + ending)
    return files


def wfdb_files(header: Path) -> dict[str, Path]:
    """The signal files, the segments' headers and the annotations, by the names under which wfdb looks for them."""

    def first_words(path: Path) -> list[str]:
        return re.findall(r"^\s*([^#\s]\S*)", header_text(path), re.MULTILINE) or [""]

    record, *names = first_words(header)
    if "/" in record:
        segments = [f"{name}.hea" for name in names if sibling(header, f"{name}.hea").is_file()]
        names = [*segments, *(name for segment in segments for name in first_words(sibling(header, segment))[1:])]
    wanted = {*names, *(f"{header.stem}.{annotator}" for annotator in ANNOTATORS)}
    return _siblings(header, wanted)


def header_text(path: Path) -> str:
    content = path.read_bytes()
    try:
        return content.decode()
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace")


def sibling(path: Path, name: str) -> Path:
    """The file of that name beside `path`, whose ending may be in another letter case."""
    return _siblings(path, {name}).get(name, path.parent / name)


class Links:
    """For a library that insists on its own names: `path` is a header, ending in lower case, among its `files`.

    Where the real files have other names it lies among links, which last as long as this object.
    """

    def __init__(self, header: Path, files: Mapping[str, Path]) -> None:
        self.path = header.absolute().with_suffix(header.suffix.lower())
        files = {name: file for name, file in {**files, self.path.name: header}.items() if file.exists()}
        if all((stated := header.parent / name).exists() and stated.samefile(file) for name, file in files.items()):
            return
        self._folder = TemporaryDirectory()
        self.path = Path(self._folder.name, self.path.name)
        for name, file in files.items():
            self.path.with_name(Path(name).name).symlink_to(file.absolute())


def _siblings(path: Path, names: set[str]) -> dict[str, Path]:
    found = {}
    for name in names:
        stem, dot, ending = name.rpartition(".")
        spellings = (name, stem + dot + ending.upper(), stem + dot + ending.lower(), stem + dot + ending.title())
        if files := [path.parent / spelling for spelling in spellings if (path.parent / spelling).is_file()]:
            found[name] = files[0]
    return found


def _named_by(path: Path) -> list[Path]:
    ending = path.suffix.lower()
    if path.is_dir():
        return [*bag_parts(path), path / BAG_METADATA]
    if BAG_PART.fullmatch(path.name):
        return [path.with_name(BAG_METADATA)]
    if ending in (".vhdr", ".ahdr"):
        return [*brainvision_files(path).values()]
    if ending == ".hea":
        return [*wfdb_files(path).values()]
    if ending == ".set":
        return [sibling(path, path.stem + data_ending) for data_ending in (".fdt", ".dat")]
    if ending == ".asc":
        original = sibling(path, f"{path.stem}.edf")
        return [original] if is_eyelink_binary(original) else []
    return _later_fif_parts(path) if ending == ".fif" else []


def is_eyelink_binary(path: Path) -> bool:
    """It shares its ending with the European Data Format."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(11) == b"SR_RESEARCH"
    return False


def _later_fif_parts(path: Path) -> list[Path]:
    """Each part of a split FIF file ends with the name of the next."""
    parts = [path]
    for part in parts:
        with part.open("rb") as file:
            file.seek(max(0, part.stat().st_size - FIF_TAIL_BYTES))
            tail = file.read()
        others = path.parent.glob("*-*.fif") if b".fif" in tail else ()
        parts += [other for other in others if other not in parts and os.fsencode(other.name) in tail]
    return parts[1:]
